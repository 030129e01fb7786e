"""The exceptions. They have ONNX Runtime's names, where it has one."""


class Error(Exception):
    """The base of them all."""


class Fail(Error, RuntimeError):
    """A fault that has no class of its own, such as a run that was terminated."""


class EPFail(Fail):
    """A GPU is missing, or has failed."""


class Disagreement(Fail):
    """`verify` found backends whose results differ."""


class InvalidArgument(Error, ValueError):
    """An input or an option is wrong."""


class NoSuchFile(Error, FileNotFoundError):
    """A model, its weights or a picture is not there."""


class InvalidGraph(Error, ValueError):
    """A model breaks the ONNX specification, or a limit."""


class InvalidProtobuf(InvalidGraph):
    """A file is damaged, or is no model."""


class NotImplemented(Error, NotImplementedError):
    """A model or a module needs an operation that is not supported."""


RuntimeException = Fail
