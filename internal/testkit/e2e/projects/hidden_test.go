package projects

import (
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
)

func TestViteAndVitestWithAHiddenEnv(t *testing.T) {
	each(t, "node/bin/pnpm", func(t *testing.T, s *e2e.Scratch) {
		s.Write("package.json", `{"name": "app", "type": "module"}`)
		s.Write(".env", "VITE_KEY=decoy\n")
		s.Write("index.html", `<script type="module" src="/main.js"></script>`)
		s.Write("main.js", `console.log("key " + import.meta.env.VITE_KEY)`)
		s.Write("main.test.js", `import {test, expect} from "vitest"; test("no key", () => expect(import.meta.env.VITE_KEY).toBeUndefined())`)
		s.Sh("pnpm add vite@6 vitest@3")

		built := s.Jailed("node_modules/.bin/vite build; node_modules/.bin/vitest run; cat dist/assets/*").Want(0).Out("1 passed", "key undefined").Never("decoy")
		if strings.Count(built.Stderr, ".env read as blank") != 1 {
			t.Errorf("want one note, got:\n%s", built.Stderr)
		}
		s.Jailed("node_modules/.bin/vite build; grep -c decoy dist/assets/*", "--allow-read", ".env").Want(0).Never("blank")

		// pnpm has linked this file into its store.
		s.Sh("test $(stat -c %h node_modules/vite/LICENSE.md) -gt 1")
		s.Jailed("echo patched-in-the-jail >> node_modules/vite/LICENSE.md; grep patched node_modules/vite/LICENSE.md").Want(0)
		s.Sh("! grep -r patched-in-the-jail $(pnpm store path)/files")
	})
}

func TestPythonDotenvWithAHiddenEnv(t *testing.T) {
	each(t, "python/bin/uv", func(_ *testing.T, s *e2e.Scratch) {
		s.Write(".env", "KEY=decoy\n")
		s.Write("main.py", `import dotenv, os; dotenv.load_dotenv(); print(os.environ.get("KEY", "no key"))`)
		s.Sh("uv venv -q --python /usr/bin/python3; uv pip install -q python-dotenv")
		s.Jailed(".venv/bin/python main.py").Want(0).Out("no key").Err(".env read as blank")
		s.Jailed(".venv/bin/python main.py", "--allow-read", ".env").Want(0).Never("no key", "blank")
	})
}
