import pytest

from tests.servers import S3Server
from tests.team.relay import relay_to


@pytest.fixture(params=["moto", pytest.param("real", marks=pytest.mark.services)])
def s3(request):
    return request.getfixturevalue("moto") if request.param == "moto" else S3Server.real()


@pytest.fixture
def relay(s3):
    with relay_to(s3) as relay:
        yield relay
