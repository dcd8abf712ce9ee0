package work

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
)

// registry serves files on loopback, to the host only. Change the map only while no command runs.
func registry(t *testing.T) (*httptest.Server, map[string]string) {
	files := map[string]string{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := files[r.URL.Path]; ok {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, content)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server, files
}

func TestMakeAndC(t *testing.T) {
	each(t, "gcc make ar", func(_ *testing.T, s *e2e.Scratch) {
		s.Write("lib.c", "int answer(void) { return 42; }\n")
		s.Write("main.c", "#include <stdio.h>\nint answer(void);\nint main(void) { printf(\"got %d\\n\", answer()); }\n")
		s.Write("Makefile", "check: app libanswer.so\n\t./app\napp: main.o libanswer.a\n\t$(CC) -o $@ $^\n"+
			"libanswer.a: lib.o\n\t$(AR) rcs $@ $^\nlibanswer.so: lib.c\n\t$(CC) -shared -fPIC -pipe -o $@ $^\n")
		jailed(s, "make -j4 CC=gcc").Want(0).Out("got 42")
		jailed(s, "make -q app && install -D app out/bin/app && out/bin/app").Want(0).Out("got 42")
	})
}

func TestNpm(t *testing.T) {
	each(t, "node npm tar", func(t *testing.T, s *e2e.Scratch) {
		// The layout is nvm's.
		node := s.Home + "/.nvm/versions/node/v1"
		adopt(t, s, filepath.Dir(ask(t, "node", "-p", "process.execPath")), node+"/bin", "node")
		adopt(t, s, ask(t, "npm", "root", "-g"), node+"/lib/node_modules", "npm")
		s.Sh("ln -s ../lib/node_modules/npm/bin/npm-cli.js " + node + "/bin/npm")
		setPath(s, node+"/bin")

		s.Write(s.Outside+"/package/package.json", `{"name": "dep", "version": "1.0.0", "bin": {"dep": "cli.js"}}`)
		s.Write(s.Outside+"/package/cli.js", "#!/usr/bin/env node\nconsole.log('dep ran')\n")
		tarball := s.Sh("tar -czf - -C " + s.Outside + " package")
		sum := sha512.Sum512([]byte(tarball))
		server, files := registry(t)
		files["/dep.tgz"] = tarball
		files["/dep"] = fmt.Sprintf(`{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0", "bin": {"dep": "cli.js"},
			"dist": {"tarball": "%s/dep.tgz", "integrity": "sha512-%s"}}}}`, server.URL, base64.StdEncoding.EncodeToString(sum[:]))
		s.Write(s.Home+"/.npmrc", "registry="+server.URL+"/\n//example.com/:_authToken=decoy\n")
		s.Write("package.json", `{"name": "app", "dependencies": {"dep": "^1.0.0"}, "scripts": {"postinstall": "touch built", "test": "dep && node --test"}}`)
		s.Write("a.test.js", "require('node:test')('forks', () => require('child_process').execSync('true'))\n")
		s.Sh("npm install --no-audit --no-update-notifier --ignore-scripts; rm -r node_modules package-lock.json")
		s.Untouched(s.Home + "/.npm")

		jailed(s, "npm install && test -e built && npm test").Want(0).Out("dep ran", "pass 1").Never("refused")
		jailed(s, "npm ci && node_modules/.bin/dep && npm config list -l && ! cat "+s.Home+"/.npmrc").Want(0).Out("dep ran").Never("decoy")

		files["/dep"] = strings.ReplaceAll(files["/dep"], "1.0.0", "1.1.0")
		jailed(s, "npm install --package-lock-only dep@latest && cat package.json", "--allow-host", server.Listener.Addr().String()).Want(0).Out("^1.1.0")
	})
}

func TestCargo(t *testing.T) {
	each(t, "cargo rustc rustup gcc tar git", func(t *testing.T, s *e2e.Scratch) {
		adopt(t, s, ask(t, "rustc", "--print", "sysroot"), s.Home+"/.rustup/toolchains/local", "bin", "lib")
		adopt(t, s, filepath.Dir(ask(t, "sh", "-c", "command -v rustup")), s.Home+"/.cargo/bin", "rustup")
		s.Sh("cd ~/.cargo/bin; for name in cargo rustc rustdoc; do ln -s rustup $name; done")
		s.Write(s.Home+"/.rustup/settings.toml", "version = \"12\"\ndefault_toolchain = \"local\"\n")
		s.Write(s.Home+"/.cargo/credentials.toml", "[registry]\ntoken = \"decoy\"\n")
		setPath(s, s.Home+"/.cargo/bin")

		s.Write(s.Outside+"/answer-1.0.0/Cargo.toml", "[package]\nname = \"answer\"\nversion = \"1.0.0\"\n")
		s.Write(s.Outside+"/answer-1.0.0/src/lib.rs", "pub const N: u8 = 42;\n")
		crate := s.Sh("tar -czf - -C " + s.Outside + " answer-1.0.0")
		server, files := registry(t)
		files["/config.json"] = `{"dl": "` + server.URL + `"}`
		files["/answer/1.0.0/download"] = crate
		files["/an/sw/answer"] = fmt.Sprintf(`{"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate)))
		s.Write(s.Home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"sparse+"+server.URL+"/\"\n")
		// Cargo also looks for its config in every folder above the project, and so finds the real home's.
		s.Workspace = s.Mkdir(s.Home + "/src/app")
		s.Write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nanswer = \"1\"\n"+
			"extra = { git = \"file://"+s.Outside+"/extra.git\" }\n")
		s.Write(s.Outside+"/extra.git/Cargo.toml", "[package]\nname = \"extra\"\nversion = \"1.0.0\"\n")
		s.Write(s.Outside+"/extra.git/src/lib.rs", "pub const N: u8 = 0;\n")
		s.Sh("cd " + s.Outside + "/extra.git; git init -q; git add -A; git commit -qm zero")
		s.Write("src/main.rs", "fn main() { println!(\"got {}\", answer::N + extra::N) }\n#[test]\nfn works() { main() }\n")
		s.Sh("cargo fetch")
		untouched := s.Untouched(s.Home + "/.cargo")

		jailed(s, "cargo run && cargo test && ! cat "+s.Home+"/.cargo/credentials.toml").Want(0).Out("got 42", "1 passed").Never("decoy")
		jailed(s, "cargo build").Want(0).Never("Compiling")
		s.Sh("cd " + s.Outside + "/extra.git; sed -i s/0/1/ src/lib.rs; git commit -qam one")
		jailed(s, "cargo update extra && cargo run", "--allow-read", s.Outside+"/extra.git", "--allow-host", server.Listener.Addr().String()).Want(0).Out("got 43")

		// A token keeps the config shut, and cargo must not stop at it.
		untouched()
		s.Write(s.Home+"/.cargo/config.toml", "[registry]\ntoken = \"decoy\"\n")
		jailed(s, "cargo read-manifest; ! grep decoy "+s.Home+"/.cargo/config.toml").Want(0).Out(`"name":"app"`).Never("decoy")
	})
}

const concurrentPython = `
import asyncio, multiprocessing, sqlite3, tempfile
from multiprocessing import shared_memory

def square(n):
    return n * n

async def threads():
    server = await asyncio.start_server(lambda reader, writer: writer.write(b"hi\n"), "localhost", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    return await reader.readline(), await asyncio.to_thread(square, 3)

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(square, [1, 2, 3]) == [1, 4, 9]
    with multiprocessing.Manager() as manager:
        assert manager.dict(a=1)["a"] == 1
    memory = shared_memory.SharedMemory(create=True, size=8)
    memory.close()
    memory.unlink()
    assert asyncio.run(threads()) == (b"hi\n", 9)
    with tempfile.TemporaryFile() as file:
        file.write(b"x")
    sqlite3.connect("a.db").executescript("pragma journal_mode=wal; create table t(a)")
    print("all passed")
`

// buildWheel writes a wheel with one module and one command to the folder in its argument.
const buildWheel = `
import sys, zipfile
with zipfile.ZipFile(sys.argv[1] + "/dep-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("dep.py", "def main(): print('dep ran')")
    wheel.writestr("dep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n")
    wheel.writestr("dep-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("dep-1.0.dist-info/entry_points.txt", "[console_scripts]\ndep = dep:main\n")
    wheel.writestr("dep-1.0.dist-info/RECORD", "")
`

func TestPython(t *testing.T) {
	each(t, "python3", func(t *testing.T, s *e2e.Scratch) {
		if prefix := ask(t, "python3", "-c", "import sys; print(sys.base_prefix)"); prefix != "/usr" && prefix != "/usr/local" {
			adopt(t, s, prefix, s.Home+"/python", "bin", "lib")
			s.Env = append(s.Env, "LD_LIBRARY_PATH="+s.Home+"/python/lib")
		}
		setPath(s, s.Home+"/python/bin")
		s.Env = append(s.Env, "PYTHONDONTWRITEBYTECODE=1")
		s.Write("concurrent_work.py", concurrentPython)
		s.Sh("python3 " + s.Write(s.Outside+"/wheel.py", buildWheel) + " " + s.Mkdir(s.Home+"/wheels"))
		s.Write(s.Home+"/.config/pip/pip.conf", "[global]\nno-index = true\nfind-links = "+s.Home+"/wheels\n")
		s.Sh(`site=$(python3 -m site --user-site); mkdir -p "$site"; echo 'print("user package")' > "$site/mine.py"`)

		jailed(s, "python3 concurrent_work.py && python3 -c 'import mine'").Want(0).Out("all passed", "user package")
		jailed(s, "python3 -m venv .venv && . .venv/bin/activate && pip install dep && dep").Want(0).Out("dep ran")
	})
}
