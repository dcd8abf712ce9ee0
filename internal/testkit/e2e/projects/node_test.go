package projects

import (
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

const (
	// hostPackages are downloaded by the host, and newPackage only by the jail.
	hostPackages = "is-number@7.0.0 @sindresorhus/is@0.7.0"
	newPackage   = "isarray@2.0.5"
	useHosts     = `-p '"host " + require("is-number")(1) + require("@sindresorhus/is").number(1)'`
	useNew       = `-p '"new " + require("isarray")([])'`
)

func TestPnpm(t *testing.T) {
	for version, tool := range map[string]string{"10": "node/bin/pnpm", "12": "latest/bin/pnpm"} {
		t.Run(version, func(t *testing.T) {
			each(t, tool, func(t *testing.T, s *e2e.Scratch) {
				s.Write("package.json", `{"name": "app"}`)
				s.Sh("pnpm add " + hostPackages)
				noted := func() string { return s.Sh(`grep 'storeDir"*:' node_modules/.modules.yaml`) }
				hostStore := noted()
				untouched := s.Untouched(s.Home+"/.local/share/pnpm", s.Home+"/.cache/pnpm")

				s.Jailed("rm -r node_modules; pnpm install; node " + useHosts).Want(0).Out("host truetrue")
				s.Jailed("pnpm add "+newPackage+"; pnpm exec node "+useNew, npmOnline(t)...).Want(0).Out("new true")
				if got := noted(); got != hostStore || s.Exists(".pnpm-store") {
					t.Fatalf("node_modules names the store %q, want %q; .pnpm-store exists: %v", got, hostStore, s.Exists(".pnpm-store"))
				}
				s.Jailed("! pnpm add --offline is-odd; rm -r node_modules; pnpm install --offline; node " + useHosts).Want(0).Out("host truetrue")
				s.Jailed("pnpm remove --config.offline=true is-number; pnpm add --offline is-number@7.0.0; cat ~/.npmrc; ! grep decoy " + s.Home + "/.npmrc").Want(0).Never("decoy")
				untouched()
				if out := s.Sh("pnpm add " + newPackage + "; node " + useNew); !strings.Contains(out, "new true") || strings.Contains(out, "Recreating") {
					t.Errorf("the host's next install printed %s", out)
				}
			})
		})
	}
}

func TestYarn(t *testing.T) {
	for version, tool := range map[string]string{"1": "node/bin/yarn", "4": "latest/bin/yarn"} {
		t.Run(version, func(t *testing.T) {
			each(t, tool, func(t *testing.T, s *e2e.Scratch) {
				s.Env = append(s.Env, "XDG_CACHE_HOME="+s.Home+"/.cache") // for root, Yarn 1 would use a system folder
				s.Write(s.Home+"/.yarnrc", "registry \""+npmRegistry()+"\"\n")
				s.Write(s.Home+"/.yarnrc.yml", "npmRegistryServer: \""+npmRegistry()+"\"\nenableTelemetry: false\nnpmRegistries:\n  //example.com:\n    npmAuthToken: decoy\n")
				s.Write("package.json", `{"name": "app", "license": "MIT"}`)
				s.Sh("yarn add " + hostPackages + "; mkdir -p ~/.cache/yarn ~/.yarn")
				s.Untouched(s.Home+"/.cache/yarn", s.Home+"/.yarn")

				s.Jailed("yarn node " + useHosts).Want(0).Out("host truetrue")
				s.Jailed("rm -rf node_modules .pnp.* .yarn; yarn install; yarn node " + useHosts).Want(0).Out("host truetrue")
				s.Jailed("yarn add "+newPackage+"; yarn node "+useNew, npmOnline(t)...).Want(0).Out("new true")
				s.Jailed("cat ~/.yarnrc.yml; ! grep decoy " + s.Home + "/.{npmrc,yarnrc.yml}").Want(0).Out("npmRegistryServer").Never("decoy")
			})
		})
	}
}

func TestBun(t *testing.T) {
	each(t, "node/bin/bun", func(t *testing.T, s *e2e.Scratch) {
		s.Write("package.json", `{"name": "app"}`)
		s.Sh("bun add " + hostPackages)
		s.Untouched(s.Home + "/.bun")

		s.Jailed("rm -r node_modules; bun install; node " + useHosts).Want(0).Out("host truetrue")
		s.Jailed("bun add "+newPackage+"; node "+useNew, npmOnline(t)...).Want(0).Out("new true")
	})
}

// Playwright's own download host is not a registry, so a script stands where its Chromium would, and runs the system's.
func TestPlaywright(t *testing.T) {
	each(t, "node/bin/playwright-core", func(t *testing.T, s *e2e.Scratch) {
		testhost.Need(t, "chromium")
		s.Write("browse.js", `const {chromium} = require("`+installed("node/lib/node_modules/playwright-core")+`")
			if (process.argv[2]) console.log(chromium.executablePath())
			else chromium.launch({channel: "chromium"}).then(async browser => {
				const page = await browser.newPage()
				await page.setContent("<h1>It renders</h1>")
				console.log(await page.textContent("h1"))
				await browser.close()
			})`)
		s.WriteMode(strings.TrimSpace(s.Sh("node browse.js path")), "#!/bin/sh\nexec chromium \"$@\"\n", 0o755)
		cookies := s.Write(s.Home+"/.cache/ms-playwright/mcp-chromium-1/Default/Cookies", "decoy")
		s.Untouched(s.Home + "/.cache/ms-playwright")

		s.Jailed("node browse.js; ! cat " + cookies).Want(0).Out("It renders").Never("decoy")
	})
}

// Corepack downloads only from a registry that serves npm's signatures, which a mirror may not. So its cache is laid out here.
func TestCorepack(t *testing.T) {
	each(t, "corepack/bin/pnpm corepack/bin/corepack", func(_ *testing.T, s *e2e.Scratch) {
		version := strings.TrimSpace(s.Sh(installed("node/bin/pnpm") + " --version"))
		cached := s.Mkdir(s.Home + "/.cache/node/corepack/v1/pnpm/" + version)
		s.Sh("cp -R " + installed("node/lib/node_modules/pnpm") + "/. " + cached)
		s.Write(cached+"/.corepack", `{"bin": {"pnpm": "./bin/pnpm.cjs"}}`)
		s.Write("package.json", `{"name": "app", "packageManager": "pnpm@`+version+`"}`)
		s.Sh("pnpm add " + hostPackages)
		s.Untouched(s.Home+"/.cache/node", s.Home+"/.local/share/pnpm")

		s.Jailed("rm -r node_modules; pnpm install; corepack pnpm install; node " + useHosts).Want(0).Out("host truetrue")
	})
}
