"""Weir's exceptions, under ONNX Runtime's names."""

from weir import errors

Fail = RuntimeException = InvalidProtobuf = errors.Error
InvalidArgument = InvalidGraph = errors.InvalidArgumentError
NoSuchFile = errors.NotFoundError
NotImplemented = errors.UnimplementedError
EPFail = errors.UnavailableError
