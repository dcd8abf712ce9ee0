package toolchain

import (
	"embed"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"

	"marex/jail/shellquote"
)

// A launcher is a shell script in front of a program on PATH. It seeds the program's caches, and then runs the
// program. So that work is done only when the program is used, and in the jail, with no more rights than a command has.
//
//go:embed launchers
var launcherScripts embed.FS

// Two launchers stand in front of no program.
const (
	mavenrc = "marex-mavenrc"
	editor  = "marex-editor"
)

// A launcher is the part of the script that differs between programs.
type launcher struct {
	// seeds holds the commands that seed the caches, and script names a file in launchers/.
	seeds, script string
}

// addLaunchers gives those of a toolchain's programs that the host has a launcher.
func (s *survey) addLaunchers(t *toolchain, seeds string) {
	if seeds == "" && !t.always {
		return
	}
	for i, program := range strings.Fields(t.programs) {
		switch {
		case program == mavenrc:
			// Maven's script reads this file into its own shell.
			s.link(".mavenrc", s.generate("mavenrc", "if command -v "+mavenrc+" >/dev/null; then "+mavenrc+"; fi\n"))
		case s.onPath(program):
		case i == 0:
			return // the others are looked for only beside the first
		default:
			continue
		}
		s.launchers[program] = launcher{seeds, t.script}
	}
}

// tell sets a shell variable for the launchers.
func (s *survey) tell(name, value string) { s.told += name + "=" + shellquote.Quote(value) + "\n" }

func (s *survey) launcherScript(name string) []byte {
	if name == "" {
		return []byte("seed\n")
	}
	text, err := launcherScripts.ReadFile("launchers/" + name)
	s.fail(err)
	return text
}

// writeLaunchers returns the folder that holds the launchers. It is named after its
// content, so a start finds it with one look-up, and never changes it under another jail.
func (s *survey) writeLaunchers() string {
	s.tell("workspace", s.Workspace)
	s.tell("private", s.Private)
	head := append([]byte("#!/bin/sh\n"+s.told), s.launcherScript("common.sh")...)
	sum := crc32.ChecksumIEEE(head)
	bodies := make(map[string][]byte, len(s.launchers))
	for _, program := range slices.Sorted(maps.Keys(s.launchers)) {
		l := s.launchers[program]
		bodies[program] = slices.Concat([]byte("program="+program+"\nseed() {\n:\n"+l.seeds+"}\n"), s.launcherScript(l.script), []byte("find_program\nexec \"$found\" \"$@\"\n"))
		sum = crc32.Update(sum, crc32.IEEETable, bodies[program])
	}
	dir := fmt.Sprintf("%s/launchers-%08x", s.Settings, sum)
	if _, err := os.Lstat(dir); err == nil {
		return dir
	}
	draft, err := os.MkdirTemp(s.Settings, ".new")
	if err != nil {
		s.fail(err)
		return dir
	}
	for program, body := range bodies {
		err = errors.Join(err, os.WriteFile(draft+"/"+program, slices.Concat(head, body), 0o700))
	}
	if err == nil {
		err = os.Rename(draft, dir)
	}
	if !errors.Is(err, os.ErrExist) { // another jail may have been quicker
		s.fail(err)
	}
	s.fail(os.RemoveAll(draft))
	return dir
}
