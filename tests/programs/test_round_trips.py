import tempfile

from emulator.profiles import Profile

ADD = "a[0] += 1;"

# Long enough that 1000 launches have all left before any answer is back.
FAR = Profile.steady(100, 100, 400)


def test_only_results_cost_round_trips(run, steps, server, link, tmp_path):
    def trips(*launches):
        new_client = {
            "OUTBOARD_HOME": tempfile.mkdtemp(dir=tmp_path),
            "OUTBOARD_TOKEN": server.token,
        }
        before = link.traffic()
        printed = run([steps, ADD, *launches], address=link.address, env=new_client).stdout
        assert printed.split() == [str(count) for count in launches]
        return link.since(before).round_trips

    link.shape(FAR)
    assert trips(1) == 4  # TLS, the hello, the build and the result.
    assert trips(1, 1, 1000) == 4 + 2
