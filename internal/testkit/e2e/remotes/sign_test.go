package remotes

import (
	"regexp"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/forge"
	"marex/internal/testkit/testhost"
)

func signing(t *testing.T, s *e2e.Scratch, format string) *forge.Forge {
	f := forge.New(t, s)
	f.Sh("git init -q; " + commit + "First")
	if format == "ssh" {
		f.StartSSH()
		f.SignWithSSH()
		return f
	}
	testhost.Need(t, "gpg", "gpg-agent")
	f.Sh(`gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.com>' ed25519 2>/dev/null; git config --global commit.gpgSign true`)
	// The agent ends when its socket goes, with the scratch home.
	return f
}

func TestCommitsAndTagsAreSignedOrNotMade(t *testing.T) {
	for _, format := range []string{"ssh", "openpgp"} {
		for _, place := range forge.Places() {
			t.Run(format+"/"+place.String(), func(t *testing.T) {
				f := signing(t, e2e.NewAt(t, place), format)
				first := head(f)
				wantFailure(t, f.Jailed(commit+"Unsigned"), "--credential git-sign")
				if head(f) != first {
					t.Fatal("a commit was made with no signature")
				}
				f.Jailed("touch a; git add a; "+commit+"Süß; git tag -s -m Release v1; git switch -qc side "+first+"; touch b; git add b; "+commit+"Side; "+
					"git rebase -q main; git switch -qc merged "+first+"; git merge -q --no-ff --no-edit v1", "--credential", "git-sign").Want(0)
				f.Sh("git verify-commit main side merged; git verify-tag v1")
			})
		}
	}
}

func TestNothingElseIsSigned(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	sign := func(object string) e2e.Result {
		return f.Jailed(object+` > text; "$(git config gpg.ssh.program)" -Y sign -n git -f ~/keys/id.pub text; cat text.sig`, "--credential", "git-sign")
	}
	sign("git cat-file commit HEAD").Want(0).Out("BEGIN SSH SIGNATURE")
	wantFailure(t, sign("echo 'certificate version 0.1'"), "only a well-formed commit or tag")
}

func TestWaysToNameAKey(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	for _, setUp := range []string{
		`git config --global user.signingKey "$(cat ~/keys/id.pub)"`,
		`git config --global user.signingKey "key::$(cat ~/keys/id.pub)"`,
		`git config --global --unset user.signingKey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'`,
		`git config --global user.signingKey ~/keys/id.pub; git config gpg.ssh.program false`,
	} {
		f.Sh(setUp)
		f.Jailed(commit+"Signed", "--credential", "git-sign").Want(0)
		f.Sh("git -c gpg.ssh.program=ssh-keygen verify-commit HEAD")
	}

	f.Sh("ssh-keygen -q -t ed25519 -N '' -f ~/keys/other; git config user.signingKey ~/keys/other")
	refused := f.Jailed(commit+"Other", "--credential", "git-sign")
	wantFailure(t, refused, "--credential git-sign:")
	f.Jailed(commit+"Other", "--credential", regexp.MustCompile(`git-sign:\w+`).FindString(refused.Stderr)).Want(0)

	f.Jailed(`ssh-keygen -q -t ed25519 -N '' -f "$TMPDIR/own"; git -c user.signingKey="$TMPDIR/own" commit -q --allow-empty -m Own`).Want(0)
}

func TestASignerThatFailsGivesItsReason(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	first := head(f)
	f.Sh("git config --global user.signingKey ~/keys/missing")
	wantFailure(t, f.Jailed(commit+"Unsigned", "--credential", "git-sign"), "could not be signed", "keys/missing")
	if head(f) != first {
		t.Error("a commit was made with no signature")
	}
}

func TestACallCannotSwitchSigningOffForLaterOnes(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	f.Sh("git remote add origin forge.test:app.git")
	wantFailure(t, f.Jailed("git config commit.gpgSign false"), "commit.gpgsign")
	f.Jailed("git config --global commit.gpgSign false").Want(0)
	f.Jailed(commit+"Signed", "--credential", "git-sign").Want(0)
	f.Sh("git verify-commit HEAD")
}
