package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"marex/internal/testkit/testhost"
)

const (
	namespaces = "namespaces"
	landlock   = "landlock"
	// stageVariable holds the stage, as JSON, that a copy of this program is to be.
	stageVariable = "MAREX_BENCH_STAGE"
)

// stage is where the entrants of one row run in one mode.
type stage struct {
	Marex, Dir, Row, Mode string

	closers []io.Closer
}

// remote is the process of a stage. It answers an entrant's name with a measurement.
type remote struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startStage(s stage) (*remote, error) {
	place := testhost.Here()
	if s.Mode == landlock {
		place.Host = testhost.Container()
	} else if s.Mode != namespaces {
		return nil, fmt.Errorf("there is no mode named %q", s.Mode)
	}
	spec, specErr := json.Marshal(s)
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), stageVariable+"="+string(spec)), os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(specErr, inErr, outErr); err != nil {
		return nil, err
	}
	return &remote{cmd, stdin, bufio.NewReader(stdout)}, place.Wrap(cmd).Start()
}

func (r *remote) measure(entrant string) (value float64, err error) {
	if _, err = fmt.Fprintln(r.stdin, entrant); err == nil {
		_, err = fmt.Fscanln(r.stdout, &value)
	}
	if err != nil {
		return 0, errors.New("the stage has ended")
	}
	return value, nil
}

func (r *remote) Close() error { return errors.Join(r.stdin.Close(), r.cmd.Wait()) }

// serve is the main function of a stage.
func serve(spec string) (err error) {
	var s stage
	if err := json.Unmarshal([]byte(spec), &s); err != nil {
		return err
	}
	r, err := findRow(s.Row)
	if err != nil {
		return err
	}
	defer func() {
		for _, closer := range s.closers {
			err = errors.Join(err, closer.Close())
		}
	}()
	trials := map[string]trial{}
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		name := requests.Text()
		if len(trials) == 0 {
			if err := s.checkMode(); err != nil {
				return err
			}
		}
		e := r.entrants[slices.IndexFunc(r.entrants, func(e entrant) bool { return e.name == name })]
		if trials[name] == nil {
			if trials[name], err = s.prepare(e); err != nil {
				return err
			}
		}
		var total float64
		burst := max(1, r.burst)
		if e.needsNamespaces && burst < quick/2 { // a peer starts afresh each time, and some are slow
			burst = 1
		}
		for range burst {
			value, err := trials[name]()
			if err != nil {
				return err
			}
			total += value
		}
		fmt.Println(total / float64(burst))
	}
	return nil
}

func (s *stage) prepare(e entrant) (trial, error) {
	workspace, err := e.workspace.in(s.Dir)
	if err != nil {
		return nil, err
	}
	return e.prepare(benchWorkspace{s, workspace})
}

// checkMode makes the stage's home, and confirms from the audit log that marex uses the mode that will be reported.
func (s *stage) checkMode() error {
	workspace, err := empty().in(s.Dir)
	if err = errors.Join(err, os.MkdirAll(s.home(), 0o700)); err != nil {
		return err
	}
	at := benchWorkspace{s, workspace}
	if _, err := output(at.command(at.jailed("true")...)); err != nil {
		return err
	}
	log, err := output(at.command(s.Marex, "audit", "--json"))
	if err == nil && !strings.Contains(log, `"mode":"`+s.Mode+`"`) {
		err = fmt.Errorf("marex does not run in %s mode here; choose the other with -modes", s.Mode)
	}
	return err
}

func (s *stage) home() string { return filepath.Join(s.Dir, "home-"+s.Row+"-"+s.Mode) }

// benchWorkspace is a workspace on a stage.
type benchWorkspace struct {
	*stage
	workspace string
}

// command has the same small environment for marex and its peers. No setting differs from its
// default but the level, since nobody is there to answer a prompt.
func (at benchWorkspace) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = at.workspace
	cmd.Env = []string{"HOME=" + at.home(), "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "MAREX_PERMISSION_LEVEL=auto"}
	return cmd
}

func (at benchWorkspace) jailed(argv ...string) []string {
	return append([]string{at.Marex, "run", "--"}, argv...)
}

// output runs a command that must succeed, and returns all that it printed.
func output(cmd *exec.Cmd) (string, error) {
	printed, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(printed))
	}
	return string(printed), nil
}
