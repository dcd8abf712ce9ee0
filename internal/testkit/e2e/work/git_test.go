package work

import (
	"testing"

	"marex/internal/testkit/e2e"
)

// origin gives the user an identity, and makes a repository outside the workspace with a second branch.
func origin(s *e2e.Scratch) string {
	s.Write(s.Home+"/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n"+
		"[protocol \"file\"]\nallow = always\n[http]\nextraheader = decoy\n")
	path := s.Outside + "/origin"
	s.Sh("git init -q " + path + "; cd " + path + "; echo one > a; git add a; git commit -qm one; git branch feature")
	return path
}

const everydayGit = `
git switch -qc base
echo two > b; git add -A; git commit -qm two
echo edit >> a; git stash -q; git diff --quiet; git stash pop -q; git commit -qam edit
git switch -qc topic HEAD~1; echo three > c; git add c; git commit -qm three
git rebase -q base
GIT_SEQUENCE_EDITOR="sed -i 1s/pick/reword/" GIT_EDITOR=true git rebase -qi HEAD~2
git switch -q base; git merge -q --no-ff -m merged topic
git revert --no-edit HEAD^2; git cherry-pick topic
git branch -m topic done; git tag -am v1 v1; git config pull.rebase true
git gc -q; git fsck --no-dangling; git config --list
git log -1 --format='by %cn <%ce>'
`

func TestEverydayGit(t *testing.T) {
	for name, checkOut := range map[string]func(s *e2e.Scratch, origin string){
		"clone":    func(s *e2e.Scratch, origin string) { s.Sh("git clone -q " + origin + " .") },
		"worktree": func(s *e2e.Scratch, origin string) { s.Sh("git -C " + origin + " worktree add -q $PWD feature") },
		"submodule": func(s *e2e.Scratch, origin string) {
			s.Sh("git init -q; git submodule -q add " + origin + " sub; git commit -qm sub")
			s.Workspace += "/sub"
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, "git", func(t *testing.T, s *e2e.Scratch) {
				checkOut(s, origin(s))
				s.Write(".env", "KEY=decoy\n")
				jailed(s, everydayGit).Want(0).Out("by Ada <ada@example.com>").Never("decoy")
				if got := s.Sh("git fsck --no-dangling; git ls-files; git status --porcelain"); got != "a\nb\nc\n?? .env\n" {
					t.Errorf("the host sees %q", got)
				}
			})
		})
	}
}

func TestGitMakesRepositories(t *testing.T) {
	each(t, "git", func(_ *testing.T, s *e2e.Scratch) {
		s.Sh("git clone -q --bare " + origin(s) + " origin.git")
		jailed(s, `
			git clone -q origin.git copy; cd copy
			git switch -q feature; git commit -q --allow-empty -m more; git push -q
			git worktree add -q linked main; git -C linked commit -q --allow-empty -m linked; git worktree remove linked
			git init -q ../new; cd ../new
			git remote add origin ../origin.git; git pull -q origin feature; git log -1 --format=%s
			git submodule -q add "$PWD/../origin.git" sub; git commit -qm sub
			git -C sub commit -q --allow-empty -m inner; git commit -qam bump
			cd ..; git clone -q --recurse-submodules origin.git "$TMPDIR/scratch"; rm -rf copy new`).Want(0).Out("more")
	})
}

func TestReadOnlyGit(t *testing.T) {
	each(t, "git", func(_ *testing.T, s *e2e.Scratch) {
		s.Sh("git clone -q " + origin(s) + " .; echo edit >> a")
		jailed(s, "git status --short; git diff; git log --oneline; git blame a; git branch -a", "--read-only").Want(0).Out(" M a", "+edit", "origin/feature")
	})
}

func TestGitFileEarnsNoAccess(t *testing.T) {
	each(t, "git", func(_ *testing.T, s *e2e.Scratch) {
		other := origin(s)
		s.Write(".git", "gitdir: "+other+"/.git\n")
		jailed(s, "cat .git; ! cat "+other+"/.git/HEAD && ! git log").Want(0).Out("gitdir:").Never("refs/heads")
	})
}
