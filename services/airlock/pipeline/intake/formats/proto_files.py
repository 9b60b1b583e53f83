"""Compiles a registry's Protobuf schemas with protoc."""

import base64
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from airlock.domain.errors import Unavailable
from airlock.domain.values import UnsafeValue

_OWN = "airlock-schema.proto"
_TIME_LIMIT = 60
_INVALID = "the registry's schema for it is not valid Protobuf"
# A registry has these built in, so a schema imports them with no reference. Each comes after those that it imports.
_GOOGLE = {
    "protobuf": "any source_context type api descriptor duration empty field_mask struct timestamp wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text "
    "money month phone_number postal_address quaternion timeofday",
}
_CONFLUENT = {
    "confluent/meta.proto": """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
            string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": """syntax = "proto3"; import public "confluent/type/decimal.proto";""",
    "confluent/type/variant.proto": """syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
}

Files = dict[str, FileDescriptorProto]


def compiled(schema: str, references: Mapping[str, str]) -> tuple[FileDescriptorProto, DescriptorPool]:
    """The schema, and a pool with it and all that it imports. Each reference comes after those that it imports."""
    files = dict(_built_in())
    for name, text in (*references.items(), (_OWN, schema)):
        if name not in files:
            files[name] = _file(name, text, files)
    pool = DescriptorPool()
    try:
        _add(_OWN, dict(files), pool)
    except (TypeError, KeyError) as error:
        raise UnsafeValue(f"{_INVALID}: {error!s:.200}") from None
    return files[_OWN], pool


def _add(name: str, waiting: Files, pool: DescriptorPool) -> None:
    if (file := waiting.pop(name, None)) is not None:
        for each in file.dependency:
            _add(each, waiting, pool)
        pool.AddSerializedFile(file.SerializeToString())


@cache
def _built_in() -> Files:
    files: Files = {}
    for package, names in _GOOGLE.items():
        for name in names.split():
            known: FileDescriptor = import_module(f"google.{package}.{name}_pb2").DESCRIPTOR
            files[known.name] = FileDescriptorProto.FromString(known.serialized_pb)
    return files | _protoc(_CONFLUENT, files)


def _file(name: str, text: str, imports: Files) -> FileDescriptorProto:
    """Some clients register a compiled schema, in base64, and some registries give it back as it came."""
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        file = _protoc({_OWN: text}, imports)[_OWN]  # a name from the registry never becomes a path
    file.name = name
    return file


def _protoc(texts: Mapping[str, str], imports: Files) -> Files:
    """In a process of its own, since it prints its errors, and a bad schema must not crash this one."""
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout", *texts]
    try:
        with TemporaryDirectory(prefix="airlock-protoc-") as folder:
            Path(folder, "in").write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
            for name, text in texts.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(text.encode(errors="replace"))
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_TIME_LIMIT, check=False)
            if done.returncode == 0:
                return {file.name: file for file in FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file}
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"protoc cannot be run: {error}") from None
    lines = done.stderr.decode(errors="replace").splitlines()
    if faults := [line for line in lines if line.startswith(f"{_OWN}:") and "warning:" not in line]:
        raise UnsafeValue(f"{_INVALID}: {faults[0].removeprefix(f'{_OWN}:'):.200}")
    raise Unavailable(f"protoc ended with status {done.returncode}: {''.join(lines[-1:]):.200}")
