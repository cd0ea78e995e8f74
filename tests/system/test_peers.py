"""A peer that dies is an error completion, on every link."""


def test_a_killed_peer_fails_the_request_and_not_the_process(pair):
    server, client = pair.start("stdbuf", "-oL", "ib_write_bw", "-F", "-p", "{port}",
                                "-n", 100_000_000, "-N", "-u", 10)
    client.wait_for(lambda: "#bytes" in client.stdout, "the transfer begins")
    server.process.kill()
    assert client.wait() == 1
    assert "Failed status 12" in client.stderr  # IBV_WC_RETRY_EXC_ERR
