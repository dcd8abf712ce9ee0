package suites

import (
	"encoding/json"
	"encoding/xml"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

var programs = flag.String("programs", "", "the folder that scripts/suites/install has filled")

// An outcome is how one test ended. It is empty for a test that never did.
type outcome string

const (
	passed  outcome = "PASS"
	failed  outcome = "FAIL"
	skipped outcome = "SKIP"
)

// A suite is the tests of one package or module.
type suite struct {
	name string
	// prepare, if set, is a script that fills the workspace.
	prepare string
	// command returns what runs the named tests, or with none named, all.
	command func(tests []string) []string
	parse   func(t *testing.T, s *e2e.Scratch, output string) map[string]outcome
}

var goResult = regexp.MustCompile(`(?m)^--- (PASS|FAIL|SKIP): (\w+) \(`)

// goSuite runs in a copy of the package's folder, since the tests read their own source.
func goSuite(name string) suite {
	installed := filepath.Join(*programs, "go-suites", name)
	return suite{
		name: "go/" + name, prepare: "cp -R " + installed + "/. .",
		command: func(tests []string) []string {
			only := "."
			if tests != nil {
				only = "^(" + strings.Join(tests, "|") + ")$"
			}
			return []string{"./" + name + ".test", "-test.short", "-test.v", "-test.timeout=170s", "-test.run=" + only}
		},
		parse: func(_ *testing.T, _ *e2e.Scratch, output string) map[string]outcome {
			results := map[string]outcome{}
			for _, match := range goResult.FindAllStringSubmatch(output, -1) {
				results[match[2]] = outcome(match[1])
			}
			return results
		},
	}
}

func pythonSuite(name string) suite {
	return suite{
		name: "python/" + name,
		command: func(tests []string) []string {
			command := []string{"/usr/bin/python3", "-m", "test", "--verbose3", "--tempdir=.", "--junit-xml=results.xml", "test_" + name}
			for _, test := range tests {
				command = append(command, "--match=*."+test)
			}
			return command
		},
		parse: func(t *testing.T, s *e2e.Scratch, output string) map[string]outcome {
			var report struct {
				Cases []struct {
					Name    string    `xml:"name,attr"`
					Skipped *struct{} `xml:"skipped"`
					Failure *struct{} `xml:"failure"`
					Error   *struct{} `xml:"error"`
				} `xml:"testsuite>testcase"`
			}
			text, _ := os.ReadFile(s.Path("results.xml")) // a missing one fails to parse
			if err := xml.Unmarshal(text, &report); err != nil {
				t.Fatalf("read the report: %v\n%s", err, output)
			}
			results := map[string]outcome{}
			for _, c := range report.Cases {
				test := strings.TrimPrefix(c.Name, "test.test_"+name+".")
				switch {
				case c.Failure != nil || c.Error != nil:
					results[test] = failed
				case c.Skipped != nil:
					results[test] = skipped
				default:
					results[test] = passed
				}
			}
			return results
		},
	}
}

// run runs the tests as an ordinary user, in a new workspace and an empty network namespace.
func (su suite) run(t *testing.T, host testhost.Host, jailed bool, tests []string) (map[string]outcome, string) {
	s := e2e.NewAt(t, testhost.Place{User: testhost.Ordinary(), Host: host})
	s.Env = append(s.Env, "PATH=/usr/bin:/bin")
	s.Sh(su.prepare)
	command := su.command(tests)
	if jailed {
		command = slices.Concat([]string{e2e.Binary(t), "run", "--"}, command)
	}
	cmd := s.Program(command[0], command[1:]...)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := runOffline(cmd); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return su.parse(t, s, output.String()), output.String()
}

// runOffline gives the command a network of its own, with only a loopback.
func runOffline(cmd *exec.Cmd) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread, and its namespace, end with this goroutine
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = exec.Command("ip", "link", "set", "lo", "up").Run()
		}
		if err == nil {
			err = cmd.Run()
		}
		done <- err
	}()
	return <-done
}

// TestSuites fails if a test that passes bare does not pass in the jail, unless losses.txt lists it.
func TestSuites(t *testing.T) {
	if *programs == "" {
		t.Skip("this test takes minutes: run make test-suites")
	} else if os.Getuid() != 0 {
		testhost.Lacks(t, "root, for a network namespace")
	}
	testhost.Need(t, "ip")
	suites := []suite{
		pythonSuite("socket"), pythonSuite("subprocess"), pythonSuite("os"), pythonSuite("shutil"), pythonSuite("tempfile"),
		goSuite("net"), goSuite("os"), goSuite("syscall"),
	}
	for mode, host := range map[string]testhost.Host{"namespaces": testhost.Native(), "landlock": testhost.Container()} {
		var doctor struct {
			Mode        string
			LandlockABI int
		}
		report := e2e.NewAt(t, testhost.Place{User: testhost.Ordinary(), Host: host}).Run("doctor", "--json")
		if json.Unmarshal([]byte(report.Stdout), &doctor) != nil || doctor.Mode != mode {
			t.Fatalf("want %s mode, got %s", mode, report)
		}
		for _, su := range suites {
			t.Run(mode+"/"+su.name, func(t *testing.T) {
				t.Parallel()
				su.compare(t, host, listedLosses(t, mode, doctor.LandlockABI, su.name))
			})
		}
	}
}

func (su suite) compare(t *testing.T, host testhost.Host, listed []loss) {
	var lost []string
	var jailed map[string]outcome
	var output string
	// Some tests depend on timing, so an unlisted loss has to happen twice.
	for round := range 2 {
		bare, bareOutput := su.run(t, host, false, lost)
		jailed, output = su.run(t, host, true, lost)
		lost = nil
		counts := map[outcome]int{}
		for test, result := range bare {
			if result != passed {
				continue
			}
			counts[jailed[test]]++
			if jailed[test] != passed && !slices.Contains(listed, loss{test, jailed[test]}) {
				lost = append(lost, test)
			}
		}
		if round == 0 && len(counts) == 0 {
			t.Fatalf("no test passes bare:\n%s", bareOutput)
		}
		t.Logf("of those that pass bare, %d pass in the jail, %d fail and %d skip", counts[passed], counts[failed]+counts[""], counts[skipped])
		if lost == nil {
			return
		}
		slices.Sort(lost)
		t.Logf("not listed: %s", strings.Join(lost, " "))
	}
	for _, test := range lost {
		t.Errorf("%s passes bare; in the jail: %s", test, jailed[test])
	}
	t.Log(output)
}
