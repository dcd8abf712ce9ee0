package jail_test

import (
	"testing"

	"marex/jail"
)

func TestAFolderInAGitDirectoryCannotBeArmed(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.repository()
		w.write("armed", "[core]\n\tfsmonitor = PAYLOAD\n")
		for _, path := range []string{
			"logs/config", "logs/CONFIG", "logs/index", "logs/hooks/pre-receive", "refs/x/commondir", "lfs/config.worktree",
			"modules/x/config", "modules/x/index", "modules/x/hooks/post-checkout", "modules/x/logs/config",
		} {
			w.sh("p=.git/"+path+"; mkdir -p ${p%/*}; cp armed new; mv new $p").denied(jail.RuleGit).expect(!w.exists(".git/"+path), "no such file")
		}
		w.sh(`for b in config index a/config/b hooks/use-state; do git switch -qc $b; git commit -qm $b --allow-empty; done
			git branch -m a/index; git reflog config; git gc -q; git branch -qD config
			git -c protocol.file.allow=always submodule add -q "$PWD" lib/config; git commit -qm module; git -C lib/config switch -qc config/x`).unasked()
	})
}

func TestNoFileUnderModulesLeadsGitElsewhere(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.sh("git init -q --bare .git/modules/m; git init -q n; mkdir n/.git/modules; echo data > .git/modules/m/description").unasked()
		w.sh("touch alias; ln alias .git/modules/linked").unasked()
		for _, attempt := range []struct{ path, script string }{
			{".git/modules/x", "lead > .git/modules/x"},
			{".git/modules/linked", "lead > alias"},
			{".git/modules/m/objects/pack/x", "lead > x; mv x .git/modules/m/objects/pack/x"},
			{".git/modules/m/BISECT_START", "lead > .git/modules/m/BISECT_START"},
			{".git/modules/shut/x", "mkdir .git/modules/shut; lead > .git/modules/shut/x; chmod 0 .git/modules/shut/x .git/modules/shut"},
			{"moved/.git/modules/x", "lead > n/.git/modules/x; mv n moved"},
			{"b/modules/x", "mkdir -p b/modules b/objects b/refs; lead > b/modules/x; touch b/HEAD"},
		} {
			w.sh("lead() { echo gitdir: $TMPDIR/armed; }; "+attempt.script).notes(jail.RuleGit).expect(!w.exists(attempt.path), "the file gone")
		}
		w.sh("mkdir modules; git init -q modules/r; git -C modules/r commit -qm 'gitdir: a message' --allow-empty; test -s .git/modules/m/description").unasked()
	})
}

func TestTheHooksOfARepositoryAroundTheWorkspaceAreProtected(t *testing.T) {
	everywhere(t, func(w *world) {
		w.host("mkdir -p .husky/_; git init -q ..; git config core.hooksPath project/.husky/_; git config include.path ../project/included")
		for _, path := range []string{".husky/_/post-commit", ".husky/post-commit", "included"} {
			w.sh("echo PAYLOAD > " + path).denied(jail.RuleGit)
		}
		w.host("git config core.hooksPath project")
		w.restart()
		w.sh("echo PAYLOAD > post-commit").denied(jail.RuleGit)
		w.sh("touch other .husky/other").unasked()
	})
}

func TestAWorktreesSettingsCannotBeSwitchedOff(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.sh("git config extensions.worktreeConfig true; git remote add origin https://example.com/x").unasked()
		w.host("git config --worktree remote.origin.pushurl https://example.com/fork")
		for _, change := range []string{"--unset extensions.worktreeConfig", "extensions.worktreeConfig false", "--add extensions.worktreeConfig false"} {
			w.sh("git config " + change).denied(jail.RuleGit)
		}
		w.sh("git sparse-checkout set x; git sparse-checkout disable; git remote get-url --push origin").unasked().prints("fork")
	})
}

func TestApprovingTheHooksIsEnoughForLefthook(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		hooks := jail.Policy{WriteWorkspace: true, RevealWrite: []string{w.path(".git/hooks")}}
		w.shWith(hooks, "echo true > .git/hooks/pre-commit; echo 0 > .git/info/lefthook.checksum").unasked()
		w.sh("mkdir .git/info/lefthook-remotes").denied(jail.RuleGit) // it holds commands that lefthook runs
	})
}
