package jail_test

import (
	"os"
	"testing"

	"marex/internal/testhost"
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

func TestApprovingTheJailsOwnTempFilesDoesNotLetAGitFileLeadThere(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		top := w.folderIn("/tmp")
		w.must(os.Remove(top))
		w.sh("git clone -q . " + top + "; git -C " + top + " config core.pager PAYLOAD").works()
		w.shWith(jail.Policy{WriteWorkspace: true, Write: []string{top}}, "git -C "+top+" worktree add -q $PWD/tree").denied(jail.RuleGit)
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
