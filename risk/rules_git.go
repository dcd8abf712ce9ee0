package risk

const discardsWork = "discards uncommitted work"

var gitRules = []rule{
	{
		programs: "git", when: "?",
		level: High, why: unresolved,
		yes: []string{"git $ACTION"}, no: []string{"git log $REV", `git -C "$dir" status`},
	},
	{
		programs: "git", when: "reset --hard|--merge, checkout|switch -f|--force|--discard-changes, read-tree --reset -u, checkout-index -f|--force -a|--all",
		level: Dangerous, why: discardsWork, targets: workingFolder,
		yes: []string{"git reset --hard", "git -C x reset HEAD~3 --hard", "git checkout main -f", "git switch --discard-changes x"},
		no:  []string{"git reset --soft HEAD~1", "git checkout -b fix", `git commit -m "reset --hard"`},
	},
	{
		programs: "git", when: "checkout @everything, restore @everything !--staged !-S, restore @everything --worktree|-W, rm @everything !--cached !-n, rm -r -f|--force !--cached",
		level: Dangerous, why: discardsWork, targets: pathspecs,
		yes: []string{"git checkout -- .", "git restore .", "git restore --staged --worktree .", "git rm -rf src"},
		no:  []string{"git restore --staged .", "git rm -r --cached .", "git rm a.go"},
	},
	{
		programs: "git", when: "checkout -- !$, checkout * * !-b !-B !-t !--track, restore !--staged !-S, restore --worktree|-W, rm -f|--force !--cached",
		level: High, why: "discards uncommitted changes to the named files", targets: pathspecs,
		yes: []string{"git checkout -- a.go", "git checkout HEAD~1 -- a.go", "git checkout main a.go", "git restore a.go"},
		no:  []string{"git checkout main", "git checkout -b x origin/x", "git restore --staged a.go"},
	},
	{
		programs: "git", when: "clean -n|--dry-run",
		level: Low, why: onlyReads,
		yes: []string{"git clean -fdn"}, no: []string{"git clean -fd"},
	},
	{
		programs: "git", when: "clean",
		level: Dangerous, why: "deletes untracked files", targets: pathspecs,
		yes: []string{"git clean -xdf", "git -c clean.requireForce=false clean"}, no: []string{"git clean --dry-run"},
	},
	{
		programs: "git", when: "push --dry-run|-n",
		level: Medium, why: usesNetwork,
		yes: []string{"git push -n --force"}, no: []string{"git push"},
	},
	{
		programs: "git", when: "push -f|--force|--mirror|-d|--delete|--prune|~+*|~:*",
		level: Dangerous, why: "overwrites or deletes history on the remote", lasting: true,
		yes: []string{"git push origin main -f", "git push origin +main", "git push origin :old", "git push --mirror"},
		no:  []string{"git push origin main", "git push --force-with-lease", "git push origin HEAD:main"},
	},
	{
		programs: "git", when: "push|send-pack, subtree push",
		level: High, why: "publishes commits", lasting: true,
		yes: []string{"git push", "git push -u origin fix", "git push --force-with-lease"}, no: []string{"git stash push", "git fetch"},
	},
	{
		programs: "git", when: "send-email, lfs push, svn dcommit",
		level: High, why: "publishes commits", instead: noCredentials, lasting: true,
		yes: []string{"git send-email fix.patch", "git lfs push origin main"}, no: []string{"git lfs pull"},
	},
	{
		programs: "git", when: "filter-branch|filter-repo, reflog expire|delete|drop, gc --prune=now|--prune=all, prune !-n, stash clear, lfs migrate import|export",
		level: Dangerous, why: "rewrites history, or removes the means to recover it",
		yes: []string{"git filter-branch -f", "git reflog expire --expire=now --all", "git gc --prune=now", "git stash clear"},
		no:  []string{"git gc", "git reflog", "git remote prune origin"},
	},
	{
		programs: "git-filter-repo bfg",
		level:    Dangerous, why: "rewrites history, or removes the means to recover it",
		yes: []string{"bfg --delete-files x"}, no: []string{"bfg --version"},
	},
	{
		programs: "git",
		when: "branch -D|-M|-f|--force, stash drop, update-ref, worktree remove -f|--force, submodule deinit -f|--force, " +
			"tag -d|--delete|-f|--force, remote remove|rm, lfs prune|uninstall, notes prune",
		level: High, why: "drops a branch, stash or checkout whose work may exist nowhere else",
		yes: []string{"git branch -D old", "git branch -d --force old", "git stash drop", "git update-ref -d HEAD"},
		no:  []string{"git branch -d merged", "git stash pop", "git worktree remove ../x"},
	},
	{
		programs: "git", when: "config --system !--get !--list !-l",
		level: High, why: changesSystemFiles,
		yes: []string{"git config --system core.editor vi"}, no: []string{"git config user.name x"},
	},
	{
		programs: "git", when: "--output|--ext-diff|--open-files-in-pager, grep -O, -c=alias.*|-c=core.*pager=*|-c=core.fsmonitor=*|-c=diff.external=*",
		level: Medium, why: "may write a file or run another program",
		yes: []string{"git diff --output=x.patch", "git -c diff.external=./x diff"}, no: []string{"git -c color.ui=never diff"},
	},
	{
		programs: "git",
		when: "$|status|log|diff|show|blame|annotate|grep|shortlog|describe|whatchanged|cherry|range-diff|help|version|var|show-branch|show-ref, " +
			"ls-files|ls-tree|cat-file|rev-parse|rev-list|name-rev|merge-base|for-each-ref|count-objects|check-*|diff-*|verify-*, " +
			"fsck !--lost-found, hash-object !-w, apply --check|--stat !--apply, symbolic-ref * $ !-d !--delete, " +
			"reflog, stash|worktree|notes|sparse-checkout list|show, submodule $|status|summary, bisect log, lfs ls-files|status, " +
			"remote $|get-url, config --get|--get-all|--get-regexp|--list|-l, config get|list, config * $ !--unset !--unset-all !--remove-section, " +
			"branch $ !--unset-upstream !--set-upstream-to !-u !--edit-description, tag $, " +
			"branch|tag --list|-l|--contains|--no-contains|--merged|--no-merged|--points-at !-d !--delete",
		level: Low, why: onlyReads,
		yes: []string{"git status", "git --no-pager log -5", "git -C x diff", "git branch -a", "git branch --contains x", "git config user.name", "git remote -v", "git stash list"},
		no:  []string{"git branch new", "git tag v1", "git config user.name x", "git stash", "git fetch", "git remote show origin", "git ls-remote", "git add ."},
	},
	{
		programs: "git", when: "clone|fetch|pull|ls-remote",
		level: Medium, why: usesNetwork,
		yes: []string{"git pull --rebase"}, no: []string{"git merge x"},
	},
	{
		programs: "git",
		level:    Medium, why: "changes the repository",
		yes: []string{"git add -A", "git commit -am x", "git rebase main", "git reset"}, no: []string{"git log"},
	},
	{
		programs: "hg svn jj", when: "purge|strip|abandon|obliterate, revert -R|--all|--recursive, update|up -C|--clean",
		level: Dangerous, why: discardsWork, targets: workingFolder,
		yes: []string{"hg purge", "svn revert -R ."}, no: []string{"hg update"},
	},
	{
		programs: "hg svn jj", when: "push|ci, git push, delete|rm ~*://*",
		level: High, why: "publishes commits", instead: noCredentials, lasting: true,
		yes: []string{"hg push", "jj git push"}, no: []string{"hg pull"},
	},
}
