#ifndef FUSILE_VALUES_1
#define FUSILE_VALUES_1

#define FUSILE_MAX_RANK 8

enum fusile_status {
    FUSILE_OK,
    FUSILE_BAD_ARGUMENT,   /* a null pointer, an impossible shape, or a read-only array to write to */
    FUSILE_WRONG_TYPE,     /* no example had these dtypes and ranks */
    FUSILE_WRONG_SIZE,     /* the shapes do not agree, or they or a number break what was assumed */
    FUSILE_WRONG_LAYOUT,   /* no program takes these strides, and a copy would change the result */
    FUSILE_OVERLAP,        /* an array to write to may overlap itself or another argument */
    FUSILE_NO_MEMORY,      /* from this status on, some writes to arguments may have been made */
    FUSILE_RAISED,         /* NumPy would raise an exception, whose name starts the message */
    FUSILE_NEEDS_PYTHON,   /* as for `raise`, or an integer beyond 64 bits */
    FUSILE_UNSUPPORTED_CPU
};

enum fusile_dtype {
    FUSILE_NONE, FUSILE_BOOL,
    FUSILE_INT8, FUSILE_INT16, FUSILE_INT32, FUSILE_INT64,
    FUSILE_UINT8, FUSILE_UINT16, FUSILE_UINT32, FUSILE_UINT64,
    FUSILE_FLOAT16, FUSILE_FLOAT32, FUSILE_FLOAT64,
    FUSILE_COMPLEX64, FUSILE_COMPLEX128
};

/* In place of a rank. Python's numbers and NumPy's scalars promote differently. */
enum { FUSILE_PYTHON_NUMBER = -1, FUSILE_NUMPY_NUMBER = -2 };

/* An array, a number or None. The library never keeps or frees an argument. */
typedef struct fusile_value {
    int64_t dtype;
    int64_t rank;
    void *data;                       /* the element whose indices are all 0 */
    int64_t read_only;
    int64_t shape[FUSILE_MAX_RANK];
    int64_t strides[FUSILE_MAX_RANK]; /* in bytes */
    union {
        int64_t int64;
        double float64;
        float float32;
        int32_t int32;
        uint8_t boolean;
        double complex128[2];
        unsigned char bytes[16];
    } number;
    /* These are set in results, and ignored in arguments. */
    void *owner;                      /* private */
    int64_t argument;                 /* if not 0, the array is a view of this argument, counted from 1 */
    int64_t is_whole;                 /* it is that argument itself */
} fusile_value;

static inline fusile_value fusile_number(int64_t dtype, int64_t rank) {
    fusile_value value;
    memset(&value, 0, sizeof value);
    value.dtype = dtype;
    value.rank = rank;
    return value;
}

static inline fusile_value fusile_int(int64_t number) {
    fusile_value value = fusile_number(FUSILE_INT64, FUSILE_PYTHON_NUMBER);
    value.number.int64 = number;
    return value;
}

static inline fusile_value fusile_float(double number) {
    fusile_value value = fusile_number(FUSILE_FLOAT64, FUSILE_PYTHON_NUMBER);
    value.number.float64 = number;
    return value;
}

static inline fusile_value fusile_bool(int truth) {
    fusile_value value = fusile_number(FUSILE_BOOL, FUSILE_PYTHON_NUMBER);
    value.number.boolean = truth != 0;
    return value;
}

/* An array in C's order with no gaps. For any other, change its strides afterwards. */
static inline fusile_value fusile_array(enum fusile_dtype dtype, void *data, int rank, const int64_t *shape) {
    static const unsigned char sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16};
    fusile_value value = fusile_number(dtype, rank);
    uint64_t stride = (size_t)dtype < sizeof sizes ? sizes[dtype] : 0;
    value.data = data;
    for (int axis = rank <= FUSILE_MAX_RANK ? rank - 1 : -1; axis >= 0; axis--) {
        value.shape[axis] = shape[axis];
        value.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return value;
}

#endif
