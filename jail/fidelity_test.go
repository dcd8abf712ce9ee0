package jail_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// operations makes a seeded run of file system calls in the working folder, and
// returns the result of each, followed by the tree that they leave.
func operations(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	path := func() string {
		name := pick("a", "b", "c", "d")
		return pick(name, name, name, pick("a", "b")+"/"+name, "./"+name, "a/../"+name, name+"/", "/proc/self/cwd/"+name, name+pick("/.", "/..", "//"))
	}
	some := func(flags ...int) (chosen int) {
		for _, flag := range flags {
			if random.IntN(3) == 0 {
				chosen |= flag
			}
		}
		return chosen
	}
	dir, _ := unix.Open(".", unix.O_PATH, 0)
	var log strings.Builder
	for range 400 {
		p, q, at := path(), path(), []int{dir, unix.AT_FDCWD}[random.IntN(2)]
		var err error
		kind := pick("open", "open", "open", "mkdir", "unlink", "rmdir", "rename", "link", "symlink", "chmod", "truncate", "umask", "unnamed", "mknod")
		switch kind {
		case "open":
			flags := random.IntN(3) | some(unix.O_CREAT, unix.O_CREAT, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW)
			if flags&unix.O_CREAT == 0 { // what the two do together depends on the kernel
				flags |= some(unix.O_DIRECTORY)
			}
			q = fmt.Sprintf("%#o", flags)
			var fd int
			if fd, err = unix.Openat(at, p, flags, 0o666); err == nil {
				n, _ := unix.Write(fd, []byte(p))
				status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
				q += fmt.Sprint(" wrote ", n, " with ", status&(unix.O_ACCMODE|unix.O_APPEND|unix.O_NONBLOCK))
				unix.Close(fd)
			}
		case "mkdir":
			err = unix.Mkdirat(at, p, 0o777)
		case "unlink":
			err = unix.Unlinkat(at, p, 0)
		case "rmdir":
			err = unix.Unlinkat(at, p, unix.AT_REMOVEDIR)
		case "rename":
			err = unix.Renameat2(at, p, at, q, []uint{0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE}[random.IntN(4)])
		case "link":
			err = unix.Linkat(at, p, at, q, some(unix.AT_SYMLINK_FOLLOW))
		case "symlink":
			err = unix.Symlinkat(pick("a", "b", "c", "d", "a/c", "a/", "b/", "c/", "d/.", ""), at, p)
		case "mknod": // nobody may make this device in the jail, so the path is one that fails first
			err = unix.Mknodat(at, p, []uint32{unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK}[random.IntN(3)]|0o644, 0)
			err = errors.Join(err, unix.Mknodat(at, pick(".", "missing/x"), unix.S_IFCHR|0o644, int(unix.Mkdev(1, 3))))
		case "chmod":
			err = unix.Fchmodat(at, p, 0o700|uint32(random.IntN(0o100)), 0)
		case "truncate":
			err = unix.Truncate(p, 2)
		case "umask":
			unix.Umask(random.IntN(0o100))
		case "unnamed":
			var fd int
			if fd, err = unix.Openat(at, ".", unix.O_TMPFILE|unix.O_WRONLY, 0o666); err == nil {
				err = unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), at, p, unix.AT_SYMLINK_FOLLOW)
				unix.Close(fd)
			}
		}
		fmt.Fprintln(&log, kind, p, q, err)
	}
	_ = filepath.WalkDir(".", func(path string, entry fs.DirEntry, _ error) error {
		info, _ := entry.Info()
		content, _ := os.ReadFile(path)
		fmt.Fprintln(&log, path, info.Mode(), string(content))
		return nil
	})
	return log.String()
}

func TestTheSupervisorAnswersAsTheKernelDoes(t *testing.T) {
	everywhere(t, func(w *world) {
		seeds := 12
		if testing.Short() {
			seeds = 2
		}
		for seed := range seeds {
			name := strconv.Itoa(seed)
			// Deep enough that ".." after a link stays inside.
			inside, outside := w.path(name+"/x/y"), w.outside+"/"+name+"/x/y"
			w.must(os.MkdirAll(inside, 0o755))
			w.must(os.MkdirAll(outside, 0o755))
			command, reference := probeCommand(writable, "operations", name), hostProbe("operations", name)
			command.Dir, reference.Dir = inside, outside
			want, err := reference.Output()
			w.must(err)
			got := strings.Split(w.run(command).works().output, "\n")
			for i, line := range strings.Split(string(want), "\n") {
				if i >= len(got) || got[i] != line {
					w.Errorf("seed %d, step %d:\nkernel: %s\njail:   %s", seed, i, line, got[min(i, len(got)-1)])
					break
				}
			}
		}
	})
}

func TestFIFOsBlockAndYieldToSignals(t *testing.T) {
	everywhere(t, func(w *world) {
		testhost.Need(w, "bash")
		w.sh("mkfifo pipe; (sleep 0.1; echo late > pipe) & cat pipe; echo early > pipe & sleep 0.1; cat pipe").works().prints("late\nearly")
		w.sh(`bash -c 'cat <(echo substituted); echo piped | cat /dev/stdin'`).works().prints("substituted\npiped")
		w.sh(`bash -c 'trap "echo handled; exit 0" USR1; (sleep 0.2; kill -USR1 $$) & read < pipe'`).works().prints("handled")
		// A reader that was killed while it waited does not count as one.
		w.sh("timeout 0.1 cat pipe || true; sleep 0.1; ! timeout 0.2 sh -c 'echo x > pipe'").works()
	})
}

func TestTouchingADeviceSucceedsAndChangesNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		w.sh(`before=$(stat -c %y /dev/full); touch /dev/full; test "$before" = "$(stat -c %y /dev/full)"`).works()
		w.sh("touch -d 2001-01-01 /dev/full").denied(jail.RuleOutside)
	})
}

// A program sees neither a change to its processors nor a descriptor past its limit.
func TestARunOfOpensLeavesNoTrace(t *testing.T) {
	const processors = `while read -r name list; do [ "$name" != Cpus_allowed_list: ] || now=$list; done < /proc/self/status`
	const opens = `for i in {1..100}; do
			echo $i > file$i; read -r got < file$i; ` + processors + `
			[ "$got $now" = "$i $0" ] || { echo "file $i holds $got, and the processors are $now"; exit 1; }
		done
		ulimit -n 3
		true > file0 || echo "done with $i"`
	everywhere(t, func(w *world) {
		allowed := strings.TrimSpace(w.host(processors + "; echo $now"))
		w.run(jail.Command{Args: []string{"bash", "-c", opens, allowed}, Policy: writable}).prints("Too many open files").prints("done with 100")
	})
}

func TestPathsPastPathMax(t *testing.T) {
	const descend = `name=$(printf %0200d 0); for i in $(seq 25); do mkdir -p $name; cd -P $name; done
		`
	const work = descend + `echo deep > file; touch empty; chmod 600 file; ln -s file link; ln file second; mv second third; mkfifo fifo
		cp -p file copy; cat link third copy "../$name/file"; rm third`
	everywhere(t, func(w *world) {
		testhost.Need(w, "bash")
		bash := func(script string) outcome {
			return w.run(jail.Command{Args: []string{"bash", "-ec", script}, Policy: writable})
		}
		bash(work).works().prints("deep\ndeep\ndeep\ndeep\n")
		bash(`cd "${TMPDIR:-/tmp}"; ` + work).works().prints("deep\ndeep\ndeep\ndeep\n")

		// The rules hold down there, and what git would use cannot be made.
		bash(descend + "echo " + secret + " > .env").works()
		bash(descend + "cat .env; echo x > .env").denied(jail.RuleHidden)
		bash(descend + "ln -s /etc .git").prints("File name too long")
		bash(descend + "mkdir objects refs; echo 'ref: refs/heads/main' > HEAD").prints("File name too long")
		bash("mv 0* moved").denied(jail.RuleHidden)

		bash(`cd "${TMPDIR:-/tmp}"; name=$(printf %0250d 0); for i in $(seq 140); do mkdir $name; cd -P $name; done`).prints("File name too long")
	})
}

func TestTakingAnotherIdentityIsNotPermitted(t *testing.T) {
	const script = `
import errno, os
for call, own, count in (os.setuid, os.getuid(), 1), (os.setreuid, os.getuid(), 2), (os.setresuid, os.getuid(), 3), \
        (os.setgid, os.getgid(), 1), (os.setregid, os.getgid(), 2), (os.setresgid, os.getgid(), 3):
    call(*[-1] * (count - 1), own)
    try: call(*[own] * (count - 1), own + 1)
    except OSError as e: print(errno.errorcode[e.errno], end=" ")`
	everywhere(t, func(w *world) {
		testhost.Need(w, "python3")
		w.run(jail.Command{Args: []string{"python3", "-c", script}}).works().prints(strings.Repeat("EPERM ", 6))
	})
}
