"""A large file's private copy has its bytes, and the hash is of those."""

import errno
import hashlib
import os
import random

import pytest

from lakegate.sources import receiving


def short(send):
    return lambda to, source, offset, count: send(to, source, offset, 1234)


def failing_midway(send):
    def sent(to, source, offset, count):
        if os.lseek(source, 0, os.SEEK_CUR) % 3:
            raise OSError(errno.EINVAL, "Invalid argument")
        return send(to, source, offset, count)

    return sent


@pytest.mark.parametrize("size", [0, 1, 4999, 5000, 100_001])
@pytest.mark.parametrize("kernel", [lambda send: send, short, failing_midway])
def test_however_the_kernel_copies(tmp_path, monkeypatch, size, kernel):
    monkeypatch.setattr(receiving, "_BLOCK_BYTES", 5000)
    monkeypatch.setattr(os, "sendfile", kernel(os.sendfile))
    (source := tmp_path / "source").write_bytes(content := random.Random(size).randbytes(size))
    assert receiving.copy_hashing(source, tmp_path / "copy") == hashlib.sha256(content).hexdigest()
    assert (tmp_path / "copy").read_bytes() == content
