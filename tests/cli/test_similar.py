def test_the_command_names_extracted_clips_that_move_alike(kinesight, data, tmp_path):
    def run(*arguments, status=0):
        return kinesight(*arguments, preset="fast", store_url=tmp_path, status=status)

    wave, runner, query = (
        data / "weizmann" / name
        for name in ("wave2/ido_wave2.avi", "run/ido_run.avi", "run/lena_run.avi")
    )
    assert "kinesight extract" in run("similar", query, status=1).stderr
    run("extract", wave, runner)
    [answer] = run("similar", query, "--by", "motion", "--json").lines
    assert [clip["video"] for clip in answer["similar"]] == [str(runner), str(wave)]
    assert run("similar", runner).stdout.split()[1:] == [str(wave)]
    assert run("similar", "--text", "running", "--top", 1).stdout.split()[1:] == [str(runner)]
    assert run("similar", runner, "--end", "inf").stdout.split()[1:] == [str(wave)]
    assert "holds nothing" in run("similar", runner, "--end", "nan", status=2).stderr
    assert "either a video or --text" in run("similar", query, "--text", "x", status=2).stderr
