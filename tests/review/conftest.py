import pytest

from tests.review.reviewer import Reviewer


@pytest.fixture
def reviewer(site):
    return Reviewer(site)
