"""Stand-ins for device arrays, which refuse what CuPy's arrays refuse, and count launches, waits and copies."""

import collections
import weakref

import numpy as np

COUNTS = collections.Counter()

CALLS = set()
"""The (name, number of positional arguments, keywords) of every call, to check against the real CuPy's signatures."""

_MAKERS = "arange empty empty_like full full_like ones zeros zeros_like"
_QUEUED = "argsort concatenate cumsum diff isin maximum minimum searchsorted stack where"
_WAITING = "bincount flatnonzero unique"
"""The functions that make the host wait, because it must learn the size of their results."""


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    return type(value)(map(_unwrap, value)) if type(value) in (list, tuple) else value


def _count_held(change):
    COUNTS["held bytes"] += change
    COUNTS["peak bytes"] = max(COUNTS["peak bytes"], COUNTS["held bytes"])


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if isinstance(value, np.ndarray) and value.base is None:
        _count_held(value.nbytes)
        weakref.finalize(value, _count_held, -value.nbytes)
    return ndarray(np.asarray(value))


def _size(value):
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _call(function, arguments, keywords, launches=True):
    arguments, keywords = _unwrap(tuple(arguments)), {key: _unwrap(value) for key, value in keywords.items()}
    with np.errstate(all="ignore"):
        result = function(*arguments, **keywords)
    if launches:
        COUNTS["array calls"] += 1
        COUNTS["array bytes"] += _size(arguments) + _size(result)
    return result if "out" in keywords else _wrap(result)


def _is_mask(index):
    return any(
        isinstance(part, ndarray) and part.dtype == bool for part in (index if type(index) is tuple else [index])
    )


def _is_view(index):
    return not any(isinstance(part, ndarray | list) for part in (index if type(index) is tuple else [index]))


class ndarray:
    __array_ufunc__ = __hash__ = None

    def __init__(self, host):
        self._host = host

    def __array__(self, *arguments, **keywords):
        raise TypeError("a device array was given to NumPy")

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index):
        if _is_view(index):  # even one element is an array, and a view
            return ndarray(self._host[(*index, ...) if type(index) is tuple else (index, ...)])
        COUNTS["waits"] += _is_mask(index)
        return _call(np.ndarray.__getitem__, (self, index), {})

    def __setitem__(self, index, value):
        if isinstance(value, list | tuple):
            raise ValueError("only a number or a device array can be assigned")
        COUNTS["waits"] += _is_mask(index) and isinstance(value, ndarray)
        _call(np.ndarray.__setitem__, (self, index, value), {})

    @property
    def T(self):
        return ndarray(self._host.T)

    def get(self, out=None, blocking=True):
        COUNTS["waits"] += blocking
        COUNTS["bytes to host"] += self.nbytes
        if out is None:
            return self._host.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._host
        return out

    def set(self, array):
        assert isinstance(array, np.ndarray) and (array.shape, array.dtype) == (self.shape, self.dtype)
        COUNTS["bytes to device"] += self.nbytes
        self._host[...] = array

    def take(self, indices, axis=None, out=None):
        return _call(np.take, (self, indices, axis), {} if out is None else {"out": out})

    def min(self, axis=None):
        return _call(np.min, (self, axis), {})

    def max(self, axis=None):
        return _call(np.max, (self, axis), {})

    def tolist(self):
        return self.get().tolist()

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())


def _method(name, launches):
    def call(self, *arguments, **keywords):
        if name.startswith("__") and any(isinstance(each, list | tuple) for each in arguments):
            raise TypeError("a sequence was mixed with a device array")
        result = _call(getattr(np.ndarray, name), (self, *arguments), keywords, launches)
        return self if name.startswith("__i") and name != "__invert__" else result

    setattr(ndarray, name, call)


for _name in ("shape", "size", "ndim", "dtype", "nbytes", "itemsize", "flags"):
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._host, name)))
for _name in ("reshape", "ravel", "view"):
    _method(_name, launches=False)
for _name in ("astype", "copy", "fill", "sum", "any", "clip", "__neg__", "__invert__"):
    _method(_name, launches=True)
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _method(f"__{_name}__", launches=True)
for _name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "mod", "and", "or", "lshift", "rshift"):
    for _side in ("", "r", "i"):
        _method(f"__{_side}{_name}__", launches=True)


def _function(name):
    def call(*arguments, **keywords):
        CALLS.add((name, len(arguments), tuple(keywords)))
        operands = arguments[0] if name in ("concatenate", "stack") else arguments[: 1 + (name == "searchsorted")]
        if name not in _MAKERS.split() and not all(isinstance(each, ndarray) for each in operands):
            raise TypeError(f"{name} takes device arrays")
        if name == "bincount" and (len(arguments) > 1 or "weights" in keywords):
            raise TypeError("CuPy adds weights with float atomics, in no fixed order")
        if name == "cumsum" and arguments[0].dtype.kind == "f":
            raise TypeError("CuPy scans floats in no fixed order")
        COUNTS["waits"] += name in _WAITING.split()
        result = _call(getattr(np, name), arguments, keywords, launches=not name.startswith("empty"))
        if name.startswith("empty"):  # CuPy's pool hands out used memory
            result._host.reshape(-1).view(np.uint8)[:] = 0xFF
        return result

    return call


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        return values.astype(dtype or values.dtype, copy=False)
    array = np.array(values, dtype, order="K")
    COUNTS["bytes to device"] += array.nbytes
    return _wrap(array)


FUNCTIONS = {name: _function(name) for name in f"{_MAKERS} {_QUEUED} {_WAITING}".split()} | {"asarray": asarray}
