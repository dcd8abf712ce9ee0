package projects

import (
	"testing"

	"marex/internal/testkit/e2e"
)

// These programs open each folder above the project, in search of a package.json or a tsconfig.json.
func TestProgramsThatListTheFoldersAbove(t *testing.T) {
	each(t, "node/bin/bun", func(t *testing.T, s *e2e.Scratch) {
		s.Write(s.Home+"/src/other/package.json", "decoy")
		s.Write("package.json", `{"name": "app", "type": "module", "scripts": {"start": "bun main.ts"}}`)
		s.Write("index.html", `<script type="module" src="/main.ts"></script>`)
		s.Write("vite.config.ts", `export default {build: {outDir: "site"}}`)
		s.Write("main.ts", `import isNumber from "is-number"; import {word} from "./lib/word"; console.log(word, isNumber(1))`)
		s.Write("lib/word.ts", `export const word: string = "bundled"`)
		s.Jailed("npm install --no-audit vite@6 esbuild@0.25 is-number@7.0.0", npmOnline(t)...).Want(0)

		s.Jailed("node_modules/.bin/esbuild --bundle main.ts | node").Want(0).Out("bundled true")
		s.Jailed("node_modules/.bin/vite build; cat site/assets/*.js").Want(0).Out("bundled")
		s.Jailed("bun run start").Want(0).Out("bundled true")
		s.Jailed("cd lib; bun run ../main.ts; bun build ../main.ts; bun -p 'process.cwd()'; ls ../..").Want(0).
			Out("bundled true", "// ../main.ts", s.Workspace+"/lib\napp\n").Never("other")
	})
}
