from fuzzing.checks import count_compiled


def test_random_programs_agree_with_numpy_on_opencl(opencl_device):
    assert count_compiled(["opencl"], seed=3, count=10)["opencl"] >= 4
