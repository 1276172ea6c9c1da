import pytest

from tests.lake.relay import relay_to
from tests.servers import S3Server


@pytest.fixture(params=["moto", pytest.param("real", marks=pytest.mark.services)])
def s3(request):
    return request.getfixturevalue("moto") if request.param == "moto" else S3Server.real()


@pytest.fixture
def relay(s3):
    with relay_to(s3) as relay:
        yield relay
