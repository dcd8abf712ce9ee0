package work

import (
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// forkToTheLimit starts children until it is refused, and keeps trying while they all make the supervisor want more threads.
const forkToTheLimit = `
import os, signal, time
os.mkfifo("fifo")
gate, opener = os.pipe()
children = []
def start():
    if pid := os.fork():
        return children.append(pid)
    try:
        os.close(opener)
        os.read(gate, 1)
        for _ in range(20): open("/etc/passwd").close()
        os.open("fifo", os.O_RDONLY)
    finally:
        time.sleep(60)
        os._exit(0)
for _ in range(200):
    try: start()
    except BlockingIOError: break
else: raise SystemExit("no limit")
os.close(opener)
for _ in range(100):
    try: start()
    except BlockingIOError: time.sleep(0.005)
    open("at-the-limit", "w").close()
for pid in children: os.kill(pid, signal.SIGKILL); os.waitpid(pid, 0)
os.open("fifo", os.O_RDWR)
print("forked" if len(children) > 10 else "starved", flush=True)
os.system("echo and again")`

// The limit counts all of a user's tasks, so this test has a user of its own. It does not bind root.
func TestReachingTheTaskLimitDoesNotEndTheJail(t *testing.T) {
	testhost.Need(t, "prlimit", "/usr/bin/python3")
	if testhost.Self().UID != 0 {
		testhost.Lacks(t, "root, to run as a user who has no other process")
	}
	for _, host := range []testhost.Host{testhost.Native(), testhost.Container()} {
		t.Run(host.Name, func(t *testing.T) {
			user := testhost.Ordinary()
			user.UID += 500
			s := e2e.NewAt(t, testhost.Place{User: user, Host: host})
			s.Finish(s.Program("prlimit", "--nproc=80", e2e.Binary(t), "run", "--", "/usr/bin/python3", "-c", forkToTheLimit)).
				Want(0).Out("forked\nand again\n")
		})
	}
}
