package undo

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// jailed runs a script as a turn.
func jailed(s *e2e.Scratch, script string) e2e.Result { return s.Run("run", "--", "sh", "-ec", script) }

func undo(s *e2e.Scratch, flags ...string) e2e.Result {
	return s.Run(append([]string{"undo", "--yes"}, flags...)...)
}

func want(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestABuildMatchesItsSources(t *testing.T) {
	testhost.Need(t, "make")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		// The stamp is empty and only its time changes, as with cargo's fingerprints.
		s.Write("Makefile", "prog: stamp\n\tcat main.o >prog\nstamp: $(wildcard *.c)\n\tcat $^ >main.o; touch stamp\n")
		// The pause lets the clock of file times move on.
		const build = "sleep 0.02; make -s; sleep 0.02; "
		wantBuild := func(content string) {
			t.Helper()
			want(t, s.Sh(build+"cat prog"), content)
		}
		s.Sh("echo 1 >main.c; " + build + "echo 2 >main.c")
		jailed(s, build).Want(0)
		undo(s).Want(0)
		s.Run("redo", "--yes").Want(0)
		want(t, s.Read("prog"), "2\n")
		undo(s).Want(0)
		want(t, s.Read("prog"), "1\n")
		wantBuild("2\n")

		jailed(s, "echo 3 >main.c").Want(0)
		wantBuild("3\n")
		undo(s).Want(0)
		wantBuild("2\n")
		s.Run("redo", "--yes").Want(0)
		wantBuild("3\n")

		s.Sh("echo more >more.c")
		jailed(s, "rm more.c").Want(0)
		s.Sh("rm stamp")
		wantBuild("3\n")
		undo(s).Want(0)
		wantBuild("3\nmore\n")
	})
}

// serve starts a SQLite server outside the jail, and returns how to query it and to stop it.
func serve(t *testing.T, s *e2e.Scratch) (query func(string), stop func()) {
	server := s.Program("sqlite3", "app.db")
	in, err := server.StdinPipe()
	var out io.Reader
	if err == nil {
		out, err = server.StdoutPipe()
	}
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(out)
	return func(sql string) {
		fmt.Fprintf(in, "%s;\n.system echo done\n", sql)
		for lines.Scan() && !strings.HasSuffix(lines.Text(), "done") { //nolint:revive // only the end matters
		}
	}, func() { in.Close(); _ = server.Wait() }
}

func TestADatabaseThatAServerHasOpen(t *testing.T) {
	testhost.Need(t, "sqlite3")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		const (
			migrate = "sqlite3 app.db 'alter table t add b; create table u(a)'"
			state   = "sqlite3 app.db 'pragma integrity_check; select * from t'"
		)
		s.Sh("sqlite3 app.db 'pragma journal_mode=wal; create table t(a); insert into t values(1)'")
		jailed(s, "touch earlier").Want(0)

		// The server starts after the turn, and is idle.
		jailed(s, migrate+"; touch other").Want(0)
		query, stop := serve(t, s)
		query("select * from t")
		undo(s).Want(0).Out("removed   other", "app.db: open for writing in sqlite3 (pid", "stop what has those files open")
		undo(s).Want(1).Err("--skip")
		stop()
		undo(s).Want(0).Out("the rest of", "restored  app.db")
		want(t, s.Sh(state), "ok\n1\n")

		// It runs all along, and writes after the turn.
		query, stop = serve(t, s)
		query("select * from t")
		jailed(s, state).Want(0)
		jailed(s, migrate).Want(0)
		query("select * from u; insert into t values(2, 2)") // the first makes it read the new schema
		undo(s).Want(1).Out("app.db-wal: open for writing")
		query("insert into t values(3, 3)")
		stop()
		undo(s).Want(1).Out("changed since")
		want(t, s.Sh(state), "ok\n1|\n2|2\n3|3\n")
		undo(s, "--force").Want(0)
		want(t, s.Sh(state), "ok\n1\n")
		s.Run("redo", "--yes").Want(0)
		want(t, s.Sh(state), "ok\n1|\n2|2\n3|3\n")
		if !s.Exists("earlier") {
			t.Error("the turn before was undone")
		}
	})
}

func TestAnEditBesideALongCommand(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Sh("echo old | tee config held")
		run := s.Command("run", "--", "sh", "-ec", "exec 3>>held; echo turn >>config; read line; echo late >&3")
		stdin, err := run.StdinPipe()
		if err == nil {
			err = run.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(time.Minute); !strings.Contains(s.Run("diff").Stdout, "+turn") ||
			!strings.Contains(s.Sh("cat ~/.marex/workspaces/*/undo/*/log"), "\nhold "); {
			if time.Now().After(deadline) {
				t.Fatal("the journal never saw the command close the file")
			}
		}
		s.Sh("echo user >>config")
		fmt.Fprintln(stdin)
		if err := run.Wait(); err != nil {
			t.Fatal(err)
		}
		undo(s).Want(0).Out("config: changed since")
		want(t, s.Read("config")+s.Read("held"), "old\nturn\nuser\nold\n")
	})
}

func TestWhatIsLeftIsKeptForAnotherTry(t *testing.T) {
	s := e2e.New(t)
	s.Sh("echo old | tee a b c")
	jailed(s, "echo first >c").Want(0)
	jailed(s, "echo new | tee a b").Want(0)
	s.Sh("echo own | tee a b")
	undo(s).Want(1).Out("a: changed since", "--force").Err("--skip")
	s.Sh("echo new >a")
	undo(s).Want(0).Out("restored  a", "b: changed since")
	s.Sh("echo new | tee a b") // a is the user's work this time
	undo(s).Want(0).Out("restored  b")
	want(t, s.Sh("cat a b c"), "new\nold\nfirst\n")

	jailed(s, "echo newer >b").Want(0)
	s.Sh("echo own >b")
	undo(s, "--skip").Want(0).Out("restored  c", "b: changed since")
	undo(s, "--force").Want(0)
	want(t, s.Sh("cat a b c"), "new\nold\nold\n")
}

func TestTurnsThatChangedOnlyIgnoredFiles(t *testing.T) {
	s := e2e.New(t)
	s.Write(".gitignore", "cache/\n.env.test\n")
	jailed(s, "echo 1 >source").Want(0)
	jailed(s, "mkdir cache; echo 1 >cache/a").Want(0)
	undo(s).Want(0).Out("and the one after it", "source", "cache/")
	s.Run("redo", "--yes").Want(0)
	want(t, s.Sh("cat source cache/a"), "1\n1\n")
	jailed(s, "rm -r cache").Want(0)
	undo(s).Want(0).Never("source")

	s = e2e.New(t)
	jailed(s, "mkdir node_modules").Want(0)
	undo(s).Want(0)
	jailed(s, "touch source").Want(0)
	undo(s).Want(0)
	s.Run("redo", "--yes").Want(0).Never("node_modules")
}

func TestDiff(t *testing.T) {
	s := e2e.New(t)
	s.Sh("mkdir src; printf 'deps/\n*.o\n' >.gitignore; printf '1\n2\n' >src/a")
	jailed(s, "mkdir -p deps/x; for i in 1 2 3; do echo dep >deps/x/$i; done; echo 3 >src/a; echo new >b; touch src/a.o").Want(0)
	s.Run("diff").Want(0).Out("+new", "# deps/: 3 ignored files changed", "# src/: 1 ignored file changed").Never("+dep")
	s.Run("diff", "--all").Want(0).Out("+new", "b/deps/x/2").Never("ignored")
	s.Run("diff", "--stat").Want(0).Out(" b     | +1 -0\n src/a | +1 -2\n", "2 files changed, 2 insertions(+), 2 deletions(-)").Never("+new")
	s.Run("diff", "src").Want(0).Out("+3").Never("+new", "deps")
	s.Run("diff", "deps/x/1", "b").Want(0).Out("+dep", "+new").Never("x/2")
	for _, flags := range [][]string{{"run", "--", "true"}, {"run", "--read-only", "--", "true"}} {
		jailed(s, "echo $$ >>b").Want(0)
		s.Run(flags...).Want(0)
		want(t, s.Run("diff").Want(0).Err("changed nothing").Stdout, "")
		s.Run("diff", "--earlier").Want(0).Out("a/b")
	}
}
