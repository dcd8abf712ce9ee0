package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestCachesOpenWithoutWhatLiesBesideThem(t *testing.T) {
	open := strings.Fields(`
		~/.local/share/pnpm/store/v10/files/00/a ~/.local/share/pnpm/store/v11/index.db ~/.cache/pnpm/metadata-v1.3/a.json
		~/.cache/yarn/v6/npm-a/a ~/.yarn/berry/cache/a.zip ~/.bun/install/cache/a@1@@@1/a ~/.cache/node/corepack/v1/pnpm/10/a
		~/.cache/ms-playwright/chromium-1/a ~/.cache/uv/archive-v0/a/a ~/.local/share/uv/python/3/bin/python ~/.cache/pypoetry/artifacts/a
		~/miniforge3/conda-meta/history ~/miniforge3/pkgs/urls.txt=https://example.com/tokenizers.conda ~/.conda/envs/a/bin/python
		~/.cargo/git/db/a/config ~/.m2/repository/a.jar ~/.m2/wrapper/dists/a/b/c ~/.gradle/caches/modules-2/a ~/.gradle/wrapper/dists/a/b/gradle-9/c
		~/.cache/pre-commit/repoa/.git/config=url=ssh://git@example.com/a`)
	shut := strings.Fields(`
		~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml ~/.config/pnpm/auth.ini ~/.local/share/pnpm/store/v10/projects/a ~/.npm/_logs/a
		~/.cache/ms-playwright/mcp-chromium-1/Cookies ~/.local/share/uv/credentials/a ~/.cache/uv/git-v0/a ~/.config/uv/uv.toml=url=https://me:pw@example.com
		~/.cache/pypoetry/cache/repositories/a/_http/a ~/.cache/pypoetry/virtualenvs/other-AAAAAAAA-py3/a ~/.config/pypoetry/auth.toml
		~/miniforge3/.condarc ~/miniforge3/envs/a/.condarc ~/miniforge3/envs/a/conda-meta/state=API_KEY ~/.condarc ~/.conda/aau_token
		~/.conda/environments.txt=~/src/other ~/src/other/conda-meta/history
		~/.cargo/credentials.toml ~/.cargo/git/db/b/FETCH_HEAD=https://pw@example.com/b ~/.m2/settings.xml ~/.m2/settings-security.xml
		~/.gradle/gradle.properties ~/.gradle/init.d/a ~/.gradle/caches/9/a ~/.gradle/daemon/a
		~/.cache/pre-commit/patch1-1 ~/.cache/pre-commit/db.db=https://me:pw@example.com/b ~/.cache/pre-commit/repob/.git/config=url=https://me:pw@example.com/b`)
	m := newMachine(t)
	m.add(open...)
	m.add(shut...)
	m.add("~/bin/pnpm", "~/bin/yarn", "~/.cache/uv/archive-v1 -> ~/src/other")
	plan := m.survey("PATH=~/bin")
	for want, files := range map[bool][]string{true: open, false: shut} {
		for _, file := range files {
			if path, _, _ := strings.Cut(m.resolved(file), "="); plan.opens(path) != want {
				t.Errorf("%s: open is %v", path, !want)
			}
		}
	}
	for name, want := range map[string]bool{".gradle/wrapper/dists/a/b/gradle-9/c": true, ".m2/wrapper/dists/a/b/c": true, ".cache/pre-commit/db.db": false} {
		if _, err := os.Stat(m.Private + "/" + name); (err == nil) != want {
			t.Errorf("%s in the private home: %v", name, err)
		}
	}
}

func TestNoToolchainsCostNoZonesAndNoLaunchers(t *testing.T) {
	m := newMachine(t)
	plan := m.survey("PATH=~/nowhere")
	launchers, _, _ := strings.Cut(plan.get("PATH"), ":")
	entries, err := os.ReadDir(launchers)
	m.must(err)
	if len(plan.Read) != 0 || len(entries) != 1 || entries[0].Name() != editor {
		t.Errorf("opened %q, with the launchers %v", plan.Read, entries)
	}
}

func TestMavenSettingsKeepNoSecret(t *testing.T) {
	m := newMachine(t)
	m.add("~/repo/a.jar", "~/.m2/settings.xml=\ufeff"+`<?xml version="1.0" encoding="ISO-8859-1"?>
		<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><localRepository> ${user.home}/repo </localRepository>
		<!-- <mirrors><mirror><id>decoy</id></mirror></mirrors> -->
		<servers><server><password>decoy</password></server></servers><proxies><proxy><password>decoy</password></proxy></proxies>
		<mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>https://me:decoy@a.example/m</url></mirror></mirrors>
		<profiles><profile><id>p</id><properties><pw>decoy</pw></properties>
		<repositories><repository><id>b</id><url>https://b.example/?t=decoy</url></repository></repositories></profile></profiles></settings>`)
	plan := m.survey()
	content, err := os.ReadFile(m.Private + "/.m2/settings.xml")
	m.must(err)
	if got := string(content); strings.Contains(got, "decoy") || strings.Contains(got, "localRepository") ||
		!strings.Contains(got, "<url>https://a.example/m</url>") || !strings.Contains(got, "<url>https://b.example/</url>") || !plan.opens(m.Home+"/repo/a.jar") {
		t.Errorf("opened %q, with the settings %s", plan.Read, got)
	}
}

// launch runs a program through its launcher, outside any jail.
func (m *machine) launch(args ...string) string {
	m.t.Helper()
	plan := m.survey("PATH=~/bin:/usr/bin:/bin")
	cmd := exec.Command("/bin/sh", append([]string{"-c", `"$@"`, "sh"}, args...)...)
	cmd.Dir, cmd.Env = m.Workspace, plan.Env
	cmd.Env = append(cmd.Env, "HOME="+m.Private)
	output, err := cmd.CombinedOutput()
	if err != nil {
		m.t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

// oddMachine has characters in its folders' names that mean something to a shell, to sed or to YAML.
func oddMachine(t *testing.T) *machine {
	m := newMachine(t)
	home := filepath.Dir(m.Home) + "/Zoë O'Neil & [co] $x"
	m.must(os.Rename(m.Home, home))
	for _, path := range []*string{&m.Workspace, &m.Private, &m.Settings, &m.Home} {
		*path = strings.Replace(*path, m.Home, home, 1)
	}
	return m
}

func TestSeedingFollowsTheHostsCache(t *testing.T) {
	m := oddMachine(t)
	const host = "~/.bun/install/cache/"
	m.add("~/bin/bun=#!/bin/sh\ncd \"$HOME/.bun/install/cache\" && echo *@@@* @*/*", host+"a@1@@@1/x", host+"@s/b@1@@@1/x")
	if got := m.launch("bun"); got != "a@1@@@1 @s/b@1@@@1\n" {
		t.Fatalf("the private cache has %q", got)
	}
	m.must(os.RemoveAll(m.resolved(host + "a@1@@@1")))
	m.add(host + "c@1@@@1/x")
	m.must(os.Chtimes(m.Private+"/.bun/install/cache/.seeded", time.Time{}, time.Unix(1, 0)))
	if got := m.launch("bun"); got != "c@1@@@1 @s/b@1@@@1\n" {
		t.Errorf("after the host's changes, the private cache has %q", got)
	}
}

func TestPnpmSeesThePrivateStoreOnlyWhileItInstalls(t *testing.T) {
	for _, line := range []string{`  "storeDir": "~/store/v11",`, `storeDir: "~/store/v3"`} {
		m := oddMachine(t)
		m.add("~/bin/pnpm=#!/bin/sh\ncat node_modules/.modules.yaml", "~/src/app/node_modules/.modules.yaml="+line+"\n")
		host := m.resolved(line) + "\n"
		if got, want := m.launch("pnpm", "add", "a"), strings.Replace(line, "~", m.Private+"/.local/share/pnpm", 1)+"\n"; got != want {
			t.Errorf("an install saw %q, want %q", got, want)
		}
		if got := m.launch("pnpm", "run", "add"); got != host {
			t.Errorf("afterwards the file has %q, want %q", got, host)
		}
	}
}

func TestCopyIsNotWrittenThroughALink(t *testing.T) {
	m := newMachine(t)
	m.add("~/victim=mine", "~/.marex/home/.cache/pre-commit/db.db -> ~/victim", "~/.cache/pre-commit/db.db=hooks")
	m.survey()
	victim, _ := os.ReadFile(m.Home + "/victim")
	if copied, _ := os.ReadFile(m.Private + "/.cache/pre-commit/db.db"); string(victim) != "mine" || string(copied) != "hooks" {
		t.Errorf("the link's target has %q, and the copy %q", victim, copied)
	}
}

func FuzzHoldsLogin(f *testing.F) {
	f.Add("text://", "p")
	f.Fuzz(func(t *testing.T, before, password string) {
		if text := before + " https://me:" + password + "@example.com/"; !holdsLogin(text) && !strings.Contains(password, "/") {
			t.Errorf("missed the login in %q", text)
		}
	})
}
