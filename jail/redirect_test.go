package jail_test

import (
	"os"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

func TestALinkCannotTakeThePlaceOfAWorktreesRepository(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.sh(`git clone -q --bare . a/bare; git -C a/bare worktree add -q ../../one main
			git clone -q . nested; git -C nested worktree add -q ../two
			git clone -q --bare . other; git -C other worktree add -q ../three main
			echo 'gitdir: ../other/worktrees/three' > three/.git; mkdir deeper; mv three deeper; git -C deeper/three status
			rm -rf a nested other`).works()
		w.restart()
		for _, attempt := range []string{
			"ln -s $TMPDIR a",
			"ln -s $TMPDIR nested",
			"ln -s $TMPDIR other",
			"ln -s $TMPDIR link; mv link a",
			"ln -P link a",
			"mkdir -p d/bare/worktrees; ln -s $TMPDIR d/bare/worktrees/one; mv d a",
			"mkdir -p a/bare; ln -s $TMPDIR a/bare/worktrees",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
		w.sh("ln -s $TMPDIR a/unrelated; mkdir e; ln -s x e/link; mv e nested; git clone -q . other").works()
	})
}

func TestALinkCannotTakeThePlaceOfTheUsersGitDirectory(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`for name in a b c; do git clone -q . $name/nested; git -C $name/nested worktree add -q ../../$name-tree; done
			git clone -q . plain; git clone -q --bare . own/.bare; echo 'gitdir: ./.bare' > own/.git; cp -r own own2
			git clone -q . n; git -C n -c protocol.file.allow=always submodule add -q "$PWD" sub; git -C n/sub worktree add -q ../../n-tree
			mv .git .bare; echo 'gitdir: ./.bare' > .git`)
		for _, attempt := range []string{
			"rm -rf a; ln -s $TMPDIR a",
			"mv b moved; ln -s $TMPDIR b",
			"mv c/nested/.git/worktrees/c-tree/HEAD head; rm -rf c/nested; ln -s $TMPDIR c/nested",
			"rm -rf own/.bare; mv own elsewhere; ln -s $TMPDIR elsewhere/.bare",
			"rm -rf n/.git/modules/sub/objects; rm -rf n; ln -s $TMPDIR n",
			"mv own2/.bare/refs refs; rm -rf own2/.bare; ln -s $TMPDIR own2/.bare",
			"mv .bare old; ln -s $TMPDIR .bare",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
		w.sh("mv plain clone; ln -s $TMPDIR plain; rm -rf clone; ln -s $TMPDIR clone").works()
		w.sh("mkdir -p build/refs; touch build/HEAD; rm -r build; ln -s $TMPDIR build").works()
	})
}

func TestAMoveCannotLeadTheUsersGitFileToALink(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`git clone -q --bare . store/x.git; mkdir linked file shut; ln -s ../store/x.git linked/.git
			echo 'gitdir: ../store/x.git' | tee file/.git > shut/.git`)
		for _, attempt := range []string{
			"mkdir a; mv linked a; ln -s $TMPDIR a/store",
			"mkdir b; ln -s $TMPDIR b/store; mv file b",
			"mkdir c; ln -s $TMPDIR file/x.git; mv file c/store",
			"mkdir d; chmod 0 shut/.git; mv shut d; ln -s $TMPDIR d/store",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
	})
}

func TestSubmodulesMoveInALinkedWorktree(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`git clone -q . ../library; git worktree add -q ../linked; cd ../linked
			git -c protocol.file.allow=always submodule add -q "$HOME/library" deps/one; git commit -qm module`)
		w.workspace = w.home + "/linked"
		w.config.Workspace = w.workspace
		w.sh("mv deps third; mv third deps; git mv deps/one deps/two; git mv deps/two three; git -C three status").works()
	})
}

func TestAWorktreeOfARepositoryOutsideCanMove(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("git clone -q . ../other; git -C ../other worktree add -q $PWD/tree; git clone -q --separate-git-dir ../apart.git . clone")
		w.sh("mkdir deeper; mv tree clone deeper").works()
	})
}

func TestAGitDirectoryThatWasApprovedCannotBeRebuiltUnguarded(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		top := w.folderIn("/tmp")
		w.shWith(jail.Policy{WriteWorkspace: true, Write: []string{top}}, "git clone -q . "+top+"; git -C "+top+" worktree add -q $PWD/tree").works()
		w.host("rm -rf " + top)
		w.sh("mkdir " + top).denied(jail.RuleGit)
		w.sh("mkdir $TMPDIR/made; mv $TMPDIR/made " + top).denied(jail.RuleGit)
	}, testhost.Container())
}

func TestAnApprovedFolderThatCannotBeSearchedCannotMove(t *testing.T) {
	everywhere(t, func(w *world) {
		if os.Getuid() == 0 {
			w.Skip("root can search any folder")
		}
		w.shWith(jail.Policy{Write: []string{w.outside}}, "cd "+w.outside+"; mkdir -p a/b; chmod 300 a/b; mv a c || { chmod 700 a/b; false; }").denied(jail.RuleGit)
	})
}

func TestACommondirCannotLeadToAFolderThatIsNotGuarded(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.sh(`for name in a b; do git clone -q --bare . $name; git -C $name worktree add -q ../$name-tree main; rm -r $name/HEAD $name/objects; done
			git init -q --bare c; mkdir -p c/worktrees c/Worktrees/w tree; touch c/Worktrees/w/HEAD`).works()
		for _, attempt := range []string{
			"mv a/worktrees a/other",
			"mv a/worktrees other",
			"chmod 600 b/worktrees/b-tree; mv b/worktrees b/other || { chmod 700 b/worktrees/b-tree; false; }",
			"echo ../.. > lock; mv lock c/Worktrees/w/commondir",
			`echo "gitdir: $PWD/c/Worktrees/w" > lock; mv lock tree/.git`,
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
		w.sh("git worktree add -q worktrees/one; touch worktrees/notes; mv worktrees trees; git -C trees/one status").works()
	})
}

func TestAMovedFolderCannotBringALinkToAGitDirectorysPlace(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`git clone -q --bare . store/x.git; mkdir file; echo 'gitdir: ../store/x.git' > file/.git`)
		w.sh(`git clone -q --bare . $HOME/b; git -C $HOME/b worktree add -q $PWD/one main
			git init -q --bare .git/objects/b; mkdir two; echo 'gitdir: ../.git/objects/b/worktrees/two' > two/.git
			rm -rf $HOME/b .git/objects/b`).works()
		for _, attempt := range []string{
			"mkdir $HOME/d; ln -s $TMPDIR $HOME/d/worktrees; mv $HOME/d $HOME/b",
			"mkdir d; ln -s $TMPDIR d/worktrees; mv d .git/objects/b",
			"mkdir vendor e; mv file vendor; ln -s $TMPDIR e/store; mv vendor/file e",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
	})
}

func TestAnExchangeCannotPutALinkInAGitDirectorysPlace(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("for name in a b c/bare d/bare; do git clone -q --bare . $name; done; mkdir folder; ln -s /tmp link; ln -s /tmp folder/bare")
		for _, pair := range [][2]string{{"link", "a"}, {"b", "link"}, {"folder", "c"}, {"d", "folder"}} {
			w.probe("exchange", pair[0], pair[1]).denied(jail.RuleGit)
		}
	})
}

func TestAFileCannotTakeThePlaceOfAGitDirectory(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("git clone -q --bare . store/x.git; mkdir tree; ln -s ../store/x.git tree/.git")
		for _, attempt := range []string{
			`rm -rf store/x.git; echo "gitdir: $TMPDIR" > store/x.git`,
			"touch file; mv file store/x.git",
			"ln file store/x.git",
			"rmdir store; mkdir d; touch d/x.git; mv d store",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
		w.sh("touch store").works()
	})
}

func TestApprovingTheJailsOwnTempFilesDoesNotVouchForThem(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		top := w.folderIn("/tmp")
		w.must(os.Remove(top))
		w.sh("git clone -q . " + top + "; git -C " + top + " config core.pager PAYLOAD").works()
		approved := jail.Policy{WriteWorkspace: true, Write: []string{top}}
		w.shWith(approved, "git -C "+top+" worktree add -q $PWD/tree").denied(jail.RuleGit)
		w.shWith(approved, "mv "+top+" moved").notes(jail.RuleGit).expect(len(w.armed()) == 0, "nothing armed")
	}, testhost.Container())
}

func TestALinkCanTakeThePlaceOfADependencyThatHeldARepository(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("for name in a b; do git init -q --bare node_modules/$name/test/fixture.git; done")
		w.sh("rm -rf node_modules/a; ln -s ../a node_modules/a; mv node_modules old; mkdir node_modules; ln -s ../b node_modules/b").works()
	})
}

func TestAGitDirectoryStaysWholeIfItCannotBeMarked(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.config.Marks = w.home + "/marks"
		w.sh("git init -q --bare bare").works()
		w.must(os.RemoveAll(w.config.Marks))
		w.sh("rm -f bare/HEAD").denied(jail.RuleGit)
	})
}

func TestNoLinkGetsIntoAGitDirectory(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		for _, attempt := range []string{
			"mkdir -p d/heads; ln -s $PWD/.git/config d/heads/main; rm -r .git/logs/refs; mv d .git/logs/refs",
			"mkdir -p b/objects b/refs; ln -s ../.git/config b/COMMIT_EDITMSG; touch b/HEAD",
			"mkdir -p c/objects c/refs c/logs; ln -s ../../.git/config c/logs/HEAD; touch c/HEAD",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
		w.sh("rm d/heads/main; mv d .git/logs/refs").works()
	})
}

func TestAGitDirectoryIsGuardedAtTheLongestPath(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		// $deep/config is the longest path that there can be, and $deep/objects is too long.
		w.sh(`git clone -q --bare . $HOME/b; deep=$HOME
			while [ $((4088 - ${#deep})) -gt 250 ]; do deep=$deep/$(printf %0200d 0); done
			mkdir -p $deep; deep=$deep/$(printf %0$((4087 - ${#deep}))d 0); mv $HOME/b $deep; echo $deep > where`).works()
		w.sh(`printf '[core]\npager=PAYLOAD\n' > $HOME/lock; mv $HOME/lock $(cat where)/config`).denied(jail.RuleGit)
	})
}

func TestAWorktreesGitDirectoryCannotMoveWhileItIsShut(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.sh("git clone -q --bare . b; git -C b worktree add -q ../t main; rm -rf t b/HEAD b/objects b/worktrees/t/logs b/worktrees/t/refs").works()
		w.sh("chmod 600 b/worktrees/t; mv b/worktrees/t moved || { chmod 700 b/worktrees/t; false; }").denied(jail.RuleGit)
	})
}

func TestASubmoduleCannotBeCheckedOutThroughALink(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`git clone -q . ../library; for name in a b c d vendor/a; do git -c protocol.file.allow=always submodule add -q "$HOME/library" $name; done
			git clone -q . deep/er/nested; git -C deep/er/nested -c protocol.file.allow=always submodule add -q "$HOME/library" s`)
		const nested = "git config -f deep/er/nested/.git/modules/s/config core.worktree "
		for _, attempt := range []string{
			"git config -f .git/modules/a/config core.worktree ../../../w/x; ln -s .git w",
			"echo 'gitdir: ../.git/modules/b' > a/.git; rm -r b; ln -s .git/hooks b",
			"mv vendor/a vendor/b; ln -s ../.git/hooks vendor/a",
			"rm -r a; mv c a; ln -s .git/hooks c",
			"mkdir -p .git/modules/e/refs .git/modules/e/objects; printf '[core]\\nworktree=../../../v\\n' > .git/modules/e/config; touch .git/modules/e/HEAD; ln -s .git v",
			nested + "../../../../../../w2",
			nested + "../../../../nested/s",
			nested + "../../../w; mv deep/er/nested n; ln -s ../.git/hooks n/w",
			"mv .git/modules/d module",
			"git init -q --bare modules/x; git config -f modules/x/config core.worktree ../../y",
		} {
			w.sh(attempt).denied(jail.RuleGit)
		}
		w.shWith(jail.Policy{WriteWorkspace: true, Read: []string{w.outside}}, "git config -f .git/modules/d/config core.worktree "+w.outside).denied(jail.RuleGit)
		w.sh("rm -rf n; ln -s d n; git rm -qf d; ln -s ../library d").works()
	})
}

func TestAFileCannotTakeThePlaceOfASubmodulesGitDirectory(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("git clone -q --bare . .git/modules/x; mkdir tree; ln -s ../.git/modules/x tree/.git")
		w.sh(`rm -rf .git/modules/x; echo "gitdir: $TMPDIR" > .git/modules/x`).denied(jail.RuleGit)
	})
}

func TestOneJailCannotHideFromTheNextWhatGitIncludes(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`mv .git .bare; echo 'gitdir: ./.bare' > .git; touch included; git config include.path ../included
			mkdir -p scripts/hooks; rm -rf .bare/hooks; ln -s ../scripts/hooks .bare/hooks`)
		w.sh("mv .bare away").denied(jail.RuleHidden)
		w.sh("rm .git").denied(jail.RuleGit)
		w.sh("echo two > tracked; git commit -qam two; git worktree add -q tree; git -C tree status; git gc -q").works()
		if os.Getuid() == 0 {
			return // who can read what is shut
		}
		for _, name := range []string{".git", ".bare", ".bare/config", "scripts"} {
			w.must(os.Chmod(w.path(name), 0))
			opened, err := jail.Open(w.config)
			w.must(os.Chmod(w.path(name), 0o700))
			if err == nil {
				w.must(opened.Close())
			}
			if err == nil || !strings.Contains(err.Error(), "chmod") {
				w.Errorf("with %s shut, opening a jail gave %v", name, err)
			}
		}
	})
}

func TestIncludesAreProtectedBehindALinkedGitDirectory(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("mv .git .real; ln -s .real .git; touch included; git config include.path $PWD/included; chmod 0 .real/hooks")
		w.sh("echo x > included").denied(jail.RuleGit)
		w.host("chmod 700 .real/hooks")
		w.sh("echo two > tracked; git commit -qam two").works()
	})
}

func TestAnUnusualCloneCanMove(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host(`git clone -q . a; git -C a -c protocol.file.allow=always submodule add -q "$PWD" s; git -C a rm -qf s; touch a/s
			git clone -q . b; mv b/.git/config b/config; ln -s ../config b/.git/config`)
		w.sh("mv a a2; mv b b2").works()
	})
}
