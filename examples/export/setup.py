"""Makes a wheel of the exported package. It is for this platform, and for any version of Python."""

import sysconfig

from setuptools import setup

setup(
    name="signals",
    version="1.0",
    packages=["signals"],
    package_data={"signals": ["*.so"]},
    install_requires=["numpy"],
    options={"bdist_wheel": {"plat_name": sysconfig.get_platform()}},
)
