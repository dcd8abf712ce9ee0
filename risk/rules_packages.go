package risk

const (
	nodeManagers   = "npm pnpm yarn bun"
	systemManagers = "apt apt-get aptitude apt-mark apt-key add-apt-repository dpkg dnf microdnf yum rpm zypper apk pacman yay paru emerge snap flatpak brew port nix-env"
)

var packageRules = []rule{
	{
		programs: "apt apt-mark apk", when: "list|show|showhold|showmanual|policy|depends|rdepends|info|search",
		level: Low, why: onlyReads,
		yes: []string{"apt list --installed", "apt search x"}, no: []string{"apt install x"},
	},
	{
		programs: "dnf yum zypper snap flatpak brew", when: "list|info|search|provides|repolist|outdated|deps|--prefix",
		level: Medium, why: usesNetwork,
		yes: []string{"dnf search x"}, no: []string{"dnf remove x"},
	},
	{
		programs: "dpkg", when: "-l|-L|-s|-S|-c|-I|--list|--listfiles|--status|--search|--contents|--info|--print-architecture|--get-selections|--compare-versions",
		level: Low, why: onlyReads,
		yes: []string{"dpkg -l"}, no: []string{"dpkg -i x.deb"},
	},
	{
		programs: "rpm pacman", when: "-q|--query|-Q !-R !-S !-e !-U",
		level: Low, why: onlyReads,
		yes: []string{"rpm -qa", "pacman -Qi x"}, no: []string{"rpm -e x", "pacman -Sq x"},
	},
	{
		programs: "apt apt-get dpkg dnf", when: "download|source|--simulate|--dry-run|-x|--extract",
		level: Medium, why: "fetches or unpacks a package without installing it",
		yes: []string{"apt-get download jq", "dpkg -x jq.deb out"}, no: []string{"apt-get install jq"},
	},
	{
		programs: systemManagers + " nix-collect-garbage",
		level:    High, why: "installs or removes system packages", instead: noSystemPackages, lasting: true,
		yes: []string{"apt-get install -y jq", "apt purge x", "pacman -Rns x", "apk add x", "brew uninstall x"}, no: []string{"apt-cache search x", "pip install x"},
	},
	{
		programs: nodeManagers + " cargo gem dotnet nuget mix poetry", when: "unpublish|yank|hex.retire, npm unpublish, nuget delete",
		level: Dangerous, why: "withdraws a published package", instead: noCredentials, lasting: true,
		yes: []string{"npm unpublish x@1", "yarn npm unpublish", "cargo yank --version 1.0.0"}, no: []string{"npm uninstall x"},
	},
	{
		programs: nodeManagers + " cargo gem twine poetry uv flit hatch pdm dotnet nuget mvn mvnw gradle gradlew mix deno jsr lerna changeset vsce pod sbt goreleaser",
		when: "publish|upload|push|deprecate|hex.publish !--dry-run, npm|nuget|trunk publish|push, owner|access|token|dist-tag|team add|rm|remove|set|grant|revoke, " +
			"owner --add|--remove, ~deploy|~release:perform|~publish !--dry-run !test !bench !install !add !i !view !info !search, release !--snapshot",
		level: High, why: "publishes a package or a release, or changes who may", instead: noCredentials, lasting: true,
		yes: []string{"npm publish", "twine upload dist/*", "cargo publish", "mvn clean deploy", "npm run deploy", "npm owner rm bob x"},
		no:  []string{"npm publish --dry-run", "npm pack", "cargo build --release", "npm install publish"},
	},
	{
		programs: nodeManagers, when: "i|install|add|uninstall|remove|rm|un|update|upgrade|link -g|--global|--location=global, global add|remove",
		level: High, why: "changes the packages of the whole machine", instead: noGlobalInstall,
		yes: []string{"npm install -g x", "yarn global add x"}, no: []string{"npm install x", "npm ls -g"},
	},
	{
		programs: "conda mamba micromamba pyenv rustup nvm asdf", when: "env remove, remove --all, uninstall !$, toolchain|self uninstall|remove",
		level: High, why: "deletes a whole environment or toolchain",
		yes: []string{"conda env remove -n x", "rustup self uninstall"}, no: []string{"conda remove numpy"},
	},
	{
		programs: nodeManagers, when: "run|run-script db:reset|db:drop|db:wipe|destroy, db:reset|db:drop|db:wipe|destroy",
		level: High, why: "runs a task whose name says that it deletes or publishes",
		yes: []string{"npm run db:reset"}, no: []string{"npm run build", "npm run test:delete"},
	},
	{
		programs: nodeManagers, when: "ls|list|ll|why|explain|root|prefix|bin, config|pkg get|list|ls, run $, -v $",
		level: Low, why: onlyReads,
		yes: []string{"npm ls --depth=0", "npm config get registry", "npm -v"}, no: []string{"npm view x", "npm test", "npm audit", "yarn"},
	},
	{
		programs: "pip", when: "list !-o !--outdated !-u !--uptodate, show|freeze|check|inspect|debug|help, config list|get, cache dir|info|list, -V $",
		level: Low, why: onlyReads,
		yes: []string{"pip3 list", "pip show x"}, no: []string{"pip install x", "pip list --outdated", "pip download x"},
	},
	{
		programs: "python", when: "-V $, -m pip list|show|freeze|check, -m json.tool $, -m json.tool * $",
		level: Low, why: onlyReads,
		yes: []string{"python3.12 -V", "python -m pip list", "cat x | python3 -m json.tool"}, no: []string{"python -m pip install x", "python -m test", "python x.py"},
	},
	{
		programs: "conda mamba micromamba pyenv rbenv nvm asdf rustup uv gem", when: "list|ls|info|versions|version|which|show|current, env|toolchain list, pip list|show|freeze",
		level: Low, why: onlyReads,
		yes: []string{"conda env list", "pyenv versions"}, no: []string{"conda install x", "uv sync"},
	},
	{
		programs: "go", when: "version|help|doc, env !-w !-u",
		level: Low, why: onlyReads,
		yes: []string{"go env GOPATH", "go doc fmt"}, no: []string{"go env -w X=1", "go test ./...", "go vet"},
	},
	{
		programs: "node deno bun gcc g++ cc c++ clang clang++ rustc cargo java javac ruby perl php tsc cmake make nginx ffmpeg",
		when:     "-v|-V|-version|-dumpversion|-dumpmachine $ @alone",
		level:    Low, why: "only prints help or a version",
		yes: []string{"node -v", "java -version", "gcc --version"}, no: []string{"gcc -v x.c", "pytest -v", "perl -v -e x", "make -v all"},
	},
	{
		programs: "pytest tox nox jest vitest mocha playwright rspec phpunit ctest ninja bazel eslint prettier ruff black mypy golangci-lint gofmt zip",
		level:    Medium, why: "builds, tests or checks the project",
		yes: []string{"pytest -k delete", "npx vitest run"}, no: []string{"pytest --version"},
	},
	{
		programs: nodeManagers + " pip uv poetry cargo go gem bundle composer conda", when: "i|install|ci|add|get|sync|update|fetch|download, mod download|tidy",
		level: Medium, why: "installs dependencies",
		yes: []string{"npm ci", "pip install -r requirements.txt", "go mod tidy"}, no: []string{"npm test"},
	},
}
