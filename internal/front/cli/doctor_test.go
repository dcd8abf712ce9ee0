package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"marex/internal/selfcheck/doctor"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
	"marex/jail"
)

func diagnose(t *testing.T, s *e2e.Scratch, status int) (report doctor.Report) {
	t.Helper()
	result := s.Run("doctor", "--json").Want(status)
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v: %s", err, result)
	}
	return report
}

func TestDoctorTriesThePromisesFromAnyFolder(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		// No program on PATH, and a temp folder whose path is too long for a socket.
		temp := s.Mkdir(s.Outside + "/" + strings.Repeat("é ", 40))
		s.Env = append(s.Env, "PATH=/nonexistent", "TMPDIR="+temp)
		report := diagnose(t, s, 0)
		if len(report.Promises) != 8 || !report.Healthy() || !report.Supervised || report.LandlockABI != jail.LandlockABI() {
			t.Errorf("%+v", report)
		}
		if refused := report.NamespacesRefused != "" && report.Remedy != ""; refused != (report.Mode == jail.ModeLandlock) {
			t.Errorf("%+v", report)
		}
		for _, dir := range []string{s.Home, "/"} {
			s.Run("-C", dir, "doctor").Want(0).Out(string(report.Mode), "All 8 promises held")
		}
		for _, dir := range []string{temp, s.Home, s.Workspace} {
			if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
				t.Errorf("left in %s: %v, %v", dir, left, err)
			}
		}
	})
}

func TestDoctorInAContainer(t *testing.T) {
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		s.Run("doctor", "--json").Want(0).Out(`"mode":"landlock"`, `"landlockAbi":`, "create namespaces", "container")
	}, testhost.Container())
}

func TestDoctorWithoutASupervisor(t *testing.T) {
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		s.Run("doctor").Want(0).Out("namespaces", "another seccomp listener", "read-only", "no undo").Never("promises held")
	}, testhost.Native().WithListener())
}

func TestDoctorWhereNothingCanRun(t *testing.T) {
	for remedy, host := range map[string]testhost.Host{
		"CONFIG_SECURITY_LANDLOCK": testhost.Native().WithoutLandlock(),
		"another seccomp listener": testhost.Container().WithListener(),
	} {
		e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
			if report := diagnose(t, s, 1); report.Mode != jail.ModeNone || !strings.Contains(report.Unavailable, remedy) {
				t.Errorf("%+v", report)
			}
			s.Run("doctor").Want(1).Out("none", remedy).Never("held")
		}, host)
	}
}

func TestDoctorShowsThePolicy(t *testing.T) {
	s := e2e.NewAt(t, testhost.Place{User: testhost.Ordinary(), Host: testhost.Container()})
	s.Policy(`{"maxPermissionLevel": "ask"}`)
	s.Run("doctor").Want(0).Out("at most ask")
	s.Policy(`{"requireNamespaces": true}`)
	s.Run("doctor", "--json").Want(1).Out(`"mode":"none"`, "namespaces are required", "must run in namespaces mode")
	s.Policy(`{"requireNamespaces": 1}`)
	s.Run("doctor").Want(1).Err("policy.json", "requireNamespaces")
}

func TestDoctorWarnsAboutSettings(t *testing.T) {
	s := e2e.New(t)
	s.WriteMode(s.ConfigPath(), `{"apiKey": "sk-doctor-decoy", "externalDirAllow": ["/*"], "colour\u001b[2J": 1}`, 0o644)
	s.Run("doctor").Want(0).Out("chmod 600", "no permissionLevel", "is not a setting", "ignoring").Never("sk-doctor-decoy", "\x1b")
	s.Config(`{"permissionLevel": "always"}`)
	if report := diagnose(t, s, 1); !report.Healthy() || !strings.Contains(strings.Join(report.Warnings, ""), "permissionLevel") {
		t.Errorf("%+v", report)
	}
}
