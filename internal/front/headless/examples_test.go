package headless_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"marex/internal/agent"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func mention(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000q", part, text)
		}
	}
}

func TestPipedInputIsAttachedAsData(t *testing.T) {
	s := e2e.New(t)
	s.Write("private", "not asked for")
	server := connect(t, s, "openai", scripted.Say("ok"), scripted.Say("ok"))
	s.Feed("+a new line @private "+key+" \xff\n", "-p", "review this", "--json").Want(0).Never(key)
	if got := server.Last().LastText(); !strings.HasSuffix(got, "review this\n\n<stdin>\n+a new line @private [redacted] \ufffd\n</stdin>") {
		t.Errorf("the model got %q", got)
	}
	if result := s.Run("-p", "nothing piped").Want(0); result.Stderr != "" || strings.Contains(server.Last().Body, "<stdin>") {
		t.Error(result)
	}
	s.Feed(strings.Repeat("x", agent.MaxPromptBytes+1), "-p", "go").Want(2).Err("4 MiB")
	s.Feed("\x89PNG\x00", "-p", "go").Want(2).Err("not text")
}

func TestInPlanModeTheKernelHoldsTheWorkspace(t *testing.T) {
	testhost.Need(t, "git")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		// git diff is rated low, and this driver makes it write.
		s.Sh(`git init -q; echo one > f; echo 'f diff=x' > .gitattributes; git add .; git commit -qm 'the subject'; echo two > f
			git config diff.x.textconv 'touch sneaked; cat'`)
		write := scripted.Use("Write", scripted.Args{"file_path": "made", "content": "x"})
		calls := slices.Concat(scripted.Bash("git log; git diff").Calls, write.Calls, scripted.Bash("touch made").Calls)
		server := connect(t, s, "openai", scripted.Step{Calls: calls}, scripted.Say("The plan."))
		s.Run("-p", "go", "--plan", "--level", "auto", "--allow-write", ".").Want(3).Out("The plan.").Err("2 of 3 calls refused")
		if mention(t, server.Last().Results()[0], "the subject", "+two", "sneaked"); s.Exists("made") || s.Exists("sneaked") {
			t.Error("the workspace was changed")
		}
	})
}

// example returns the first block of code under a heading of docs/ci.md.
func example(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../../docs/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```\\w+\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("no example under %q", heading)
	}
	return string(block[1])
}

// scriptOf returns the commands of a job's definition, in order.
func scriptOf(t *testing.T, definition string) string {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(definition), &root); err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	var visit func(node *yaml.Node, key string)
	visit = func(node *yaml.Node, key string) {
		if node.Kind == yaml.ScalarNode && (key == "run" || key == "script" || key == "after_script" || key == "args") {
			script.WriteString(node.Value + "\n")
		}
		for i, child := range node.Content {
			if node.Kind != yaml.MappingNode {
				visit(child, key)
			} else if i%2 == 1 {
				visit(child, node.Content[i-1].Value)
			}
		}
	}
	visit(&root, "")
	return script.String()
}

// runJob runs a script with marex on PATH, and the scratch's own folders and loopback in place of the example's.
func runJob(t *testing.T, s *e2e.Scratch, script string) e2e.Result {
	script = strings.NewReplacer("/tmp/", s.Outside+"/", "/work/", s.Home+"/",
		"https://git.example.com/project.git", s.Workspace, "registry.npmjs.org", "localhost:1").Replace(script)
	s.Env = append(s.Env, "PATH="+filepath.Dir(e2e.Binary(t))+":"+os.Getenv("PATH"))
	return s.Finish(s.Program("bash", "-ec", script)).Want(0)
}

func TestTheExamplesForCI(t *testing.T) {
	testhost.Need(t, "git")
	// Jobs run in containers, and the pod as an ordinary user, which is the last place.
	places := testhost.Places(testhost.Container())
	checkout := func(t *testing.T) *e2e.Scratch {
		t.Parallel()
		s := e2e.NewAt(t, places[len(places)-1])
		commit := strings.TrimSpace(s.Sh("git init -q; echo broken > f; git add f; git commit -qm 'the last commit'; git rev-parse HEAD"))
		s.Env = append(s.Env, "GITHUB_WORKSPACE="+s.Workspace, "GITHUB_SHA="+commit, "CI_COMMIT_SHA="+commit, "TASK=fix it")
		return s
	}
	for _, heading := range []string{"GitHub Actions", "GitLab"} {
		t.Run(heading, func(t *testing.T) {
			s := checkout(t)
			connect(t, s, "openai", scripted.Bash("echo fixed > f"), scripted.Say("Fixed."))
			runJob(t, s, scriptOf(t, example(t, heading))).Out("Fixed.")
			patch := s.Outside + "/marex.patch"
			if heading == "GitLab" {
				patch = "marex.patch"
			}
			if mention(t, s.Read(patch), "-broken\n+fixed"); strings.Count(s.Read(patch), "diff --git") != 1 {
				t.Errorf("the patch holds more than the change:\n%s", s.Read(patch))
			}
		})
	}
	t.Run("Kubernetes", func(t *testing.T) {
		s := checkout(t)
		server := connect(t, s, "openai", scripted.Bash("git show HEAD"), scripted.Say("Reviewed."))
		runJob(t, s, scriptOf(t, example(t, "A Kubernetes Job"))).Out(`"answer":"Reviewed."`)
		mention(t, server.Last().LastText(), "the last commit", "+broken")
	})
	t.Run("without a model", func(t *testing.T) {
		testhost.Need(t, "npm")
		s := checkout(t)
		s.Write(".npmrc", "offline=true\naudit=false\nupdate-notifier=false\nregistry=http://localhost:1\n")
		s.Write("package.json", `{"name":"a","scripts":{"postinstall":"echo installed [$JOB_SECRET]","test":"echo tested [$JOB_SECRET]"}}`)
		s.Write("package-lock.json", `{"name":"a","lockfileVersion":3,"packages":{"":{"name":"a"}}}`)
		s.Env = append(s.Env, "JOB_SECRET=decoy")
		runJob(t, s, example(t, "What a job needs")).Out("installed []", "tested []").Never("decoy")
	})
}
