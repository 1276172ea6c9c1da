import os


def test_the_shell_completes_commands(site):
    words = {"_LAKEGATE_COMPLETE": "complete_bash", "COMP_WORDS": "lakegate doc", "COMP_CWORD": "1"}
    assert site.run(env=os.environ | words).stdout.split() == ["doctor"]
