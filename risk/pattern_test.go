package risk_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"marex/risk"
)

func patterns(t testing.TB, parse func(string) (risk.Pattern, error), texts ...string) (list []risk.Pattern) {
	t.Helper()
	for _, text := range texts {
		pattern, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, pattern)
	}
	return list
}

func TestAllowIsNarrow(t *testing.T) {
	allow := patterns(t, risk.ParseAllow, "npm test", "git push", "uv run pytest", "CI=1 make", "./check.sh", "env", "sh", "find .", "kubectl", "rm", "python -m pytest")
	for want, commands := range map[bool][]string{
		true: {
			"npm test", ` npm  "te"st  # again`, "npm test -- --grep 'a b; c'", "npm test tests/*.js", "cd web && npm test 2>&1 | tail -5", "npm test >/dev/null",
			"npm test; git push origin main", "(npm test) || echo failed", "uv run pytest -x", "CI=1 make all", "./check.sh", "git status && npm test",
			"kubectl get pods", "rm a.txt", "python -m pytest -k x", "npm \\\n test",
		},
		false: {
			"", "ls", "npm", "npm testx", "npm install", "npm --prefix x test", "'npm test'", "NPM test", "./npm test", "/tmp/npm test", "check.sh", "npm test\r",
			"npm test && touch x", "npm test; touch x", "npm test | tee x", "npm test & touch x", "npm test\ntouch x", "npm test > x", "npm test 2>> x", "npm test >& x",
			"npm test < x", "npm test <<< x", "{ npm test; } > x", "npm test {PATH}>/dev/null", "npm test $(ls)", "npm test `ls`", `npm test "$x"`, "npm test <(ls)", "npm test $((1))",
			"NODE_OPTIONS=-rx npm test", "PATH=.; npm test", "export A=b; npm test", "make", "CI=2 make", "CI=1 A=1 make", "A=1 cat x | npm test",
			"npm() { ls; }; npm test", "hash -p ./x npm; npm test", "printf -v PATH .; npm test", "npm test | sed p", "npm test | sort -o x", "git commit; npm test",
			"npm test | sort --outp=x", "git -c diff.external=x diff; npm test", "git grep -Ox y; npm test", "git diff --output=x; npm test",
			"sudo npm test", "timeout 5 npm test", "env touch x", "env A=1 npm test", "sh -c 'touch x'", "echo touch x | sh", "cat x | sh", `find . -exec touch {} \;`,
			"uv run ruff", "git push --force", "git push {-f,}", "git push --forc*", "git push *", "kubectl d{elete,} x", "kubectl apply -f x", "rm -rf x", "npm test 'open",
		},
	} {
		for _, command := range commands {
			if got := risk.Allowed(command, allow); got != want {
				t.Errorf("%q: got %v", command, got)
			}
		}
	}
}

func TestPatternsFor(t *testing.T) {
	for command, want := range map[string]string{
		"cd web && npm  run 'a b' 2>&1 | tail; CI=1 make; CI=1 make": "[npm run 'a b' CI=1 make]",
		"git push origin main": "[git push origin main]",
		"rm -rf x":             "[]", "make > log": "[]", "make $x": "[]", "ls": "[]", "rm *": "[]", "a;b;c;d;e;f": "[]", "echo touch x | sh": "[]",
	} {
		if got := fmt.Sprint(risk.PatternsFor(command)); got != want {
			t.Errorf("%q: got %s, want %s", command, got, want)
		}
	}
}

func TestDenyIsWide(t *testing.T) {
	deny := patterns(t, risk.ParseDeny, "terraform apply", "git push", "rm -rf", "npm publish", "kubectl --context prod", "./deploy.sh *", "pip install", "make deploy-*")
	for want, commands := range map[risk.Decision][]string{
		risk.Block: {
			"terraform apply", "terraform apply -auto-approve", "terraform -chdir=x apply", "/opt/bin/terraform apply", `t\erra"form" 'apply'`, "Terraform apply", "A=1 terraform apply > x",
			"T=terraform; $T apply", "v=apply; terraform $v", "${TF:-terraform} apply", "$SUDO terraform apply", "npx terraform@1 apply", "terraform apply\necho 'open", "terraform apply\r\n",
			"git -C x push", "git --no-pager -c a=b push origin", "git -c alias.p=push p", "rm -fr x", "rm -r x -f", "rm -vrf x", "npm --tag x publish",
			"kubectl get pods --context=prod", "kubectl --context prod get pods", "bash deploy.sh", "source ./deploy.sh", "scripts/../deploy.sh now", "pip3.12 install x", "python -m pip install x",
			"make -j2 deploy-eu",
		},
		risk.Prompt: {
			`terraform "$verb"`, "terraform $(echo apply)", "echo apply | xargs terraform", `f() { terraform "$@"; }; f apply`, "terraform {apply,}", "terraform appl?", `"$TF" apply`,
			`eval "$x"`, "base64 -d x | sh", "$(which terraform) apply", "aws-vault exec prod -- terraform apply", "frob terraform apply", "alias t=terraform", "v=plan; printf -v v apply; terraform $v", `rm "$x"`,
		},
		risk.Allow: {
			"terraform plan", "terraform applyx", `terraform plan -var "$x"`, "echo terraform apply", "grep -r 'terraform apply' .", `git commit -m "terraform apply"`, "git stash push",
			`git commit -m "$(cat x)"`, `git -C "$d" status`, "rm -r x", "rm -f x", `npm install "$x"`, "kubectl --context dev get pods", "cat deploy.sh", "mkdir terraform", `"$PYTHON" -m pytest`,
			"make test", "cat <<EOF\nterraform apply\nEOF", "git log -- deploy.sh",
		},
	} {
		for _, command := range commands {
			if got, by := risk.Denied(command, deny); got != want {
				t.Errorf("%q: got %s by %q, want %s", command, got, by, want)
			}
		}
	}
}

func TestWhereverACommandHides(t *testing.T) {
	deny, allow := patterns(t, risk.ParseDeny, "terraform apply"), patterns(t, risk.ParseAllow, "ls", "sh", "bash", "eval", "env", "sudo", "xargs", "find", "ssh", "trap")
	nested := rapid.SliceOfN(rapid.SampledFrom(hidingPlaces), 1, 3)
	for seed := range 1000 {
		command := "terraform apply"
		for _, place := range nested.Example(seed) {
			command = strings.NewReplacer("%s", command, "%q", quoted(command)).Replace(place)
		}
		if got, _ := risk.Denied(command, deny); got != risk.Block || risk.Allowed(command, allow) {
			t.Fatalf("%q: got %s, or it is allowed", command, got)
		}
	}
}

func TestMalformedPatterns(t *testing.T) {
	for _, text := range []string{"", " ", "a && b", "a | b", "a > x", "a 2>&1", "a $x", "a 'b", "a “b c”", "a\u00a0b", "a\u200b b", "A=1", strings.Repeat("a", risk.MaxPatternBytes+1)} {
		_, allowErr := risk.ParseAllow(text)
		if _, denyErr := risk.ParseDeny(text); allowErr == nil || denyErr == nil {
			t.Errorf("%q: got %v and %v", text, allowErr, denyErr)
		}
	}
	for _, text := range []string{"*", "npm *", "rm -rf build"} {
		if _, err := risk.ParseAllow(text); err == nil {
			t.Errorf("%q can be allowed", text)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"npm test", "A=1 make 'a b' -j2", "rm -rf *", "git -C x push --force=yes -- a", "x - ''"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pattern, err := risk.ParseDeny(text); err == nil {
			risk.Denied(text, []risk.Pattern{pattern})
		}
		if offered := risk.PatternsFor(text); risk.Allowed("touch decoy\n"+text, offered) && !strings.Contains(fmt.Sprint(offered), "touch") {
			t.Errorf("%q covers another command", offered)
		}
	})
}
