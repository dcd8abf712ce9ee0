package credentials

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

func (r *rig) serve(path, contentType, body string) {
	r.mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, body)
	})
}

// offered checks that a script fails with a note that names the credential, and then prints the text with it.
func (r *rig) offered(credential, script, text string) {
	r.t.Helper()
	if got := r.Jailed(script, "--allow-host", api).Err("--credential " + credential); got.Status == 0 {
		r.t.Errorf("without the credential: %s", got)
	}
	r.wantAdmitted()
	r.run(credential, script).Out(text)
}

func tarball(files map[string]string) []byte {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for name, content := range files {
		must.Do(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		must.Get(io.WriteString(archive, content))
	}
	must.Do(archive.Close())
	must.Do(compressor.Close())
	return packed.Bytes()
}

func TestGh(t *testing.T) {
	each(t, "gh", func(r *rig) {
		r.keep(".config/gh/hosts.yml", api+":\n    user: me\n    oauth_token: "+canary+"\n")
		r.keep(".config/gh/config.yml", "version: \"1\"\n") // or a newer gh would go online to convert the other file
		r.Env = append(r.Env, "GH_TELEMETRY=0")
		r.serve("/api/v3/user", "application/json", `{"login": "the-user"}`)
		r.offered("gh:"+api, "gh auth token --hostname "+api+"; gh api user --jq .login", "the-user")
	})
}

func TestNpm(t *testing.T) {
	archive := tarball(map[string]string{"package/package.json": `{"name": "private", "version": "1.0.0"}`, "package/index.js": `console.log("installed")`})
	sum := sha512.Sum512(archive)
	each(t, "npm node", func(r *rig) {
		r.keep(".npmrc", "registry=https://"+api+"/\n//"+api+"/:_authToken="+canary+"\n")
		r.Write("package.json", "{}")
		r.serve("/private", "application/json", fmt.Sprintf(`{"name": "private", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "private", "version": "1.0.0", "dist": {"tarball": "https://%s/private.tgz", "integrity": "sha512-%s"}}}}`, api, base64.StdEncoding.EncodeToString(sum[:])))
		r.serve("/private.tgz", "application/gzip", string(archive))
		r.offered("npm:"+api, `npm install --fetch-retries 0 private; node -e 'require("private")'`, "installed")
	})
}

func TestPip(t *testing.T) {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for name, content := range map[string]string{
		"private.py": `print("installed")`, "private-1.0.dist-info/RECORD": "",
		"private-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: private\nVersion: 1.0\n",
		"private-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		must.Get(io.WriteString(must.Get(archive.Create(name)), content))
	}
	must.Do(archive.Close())
	each(t, "python3", func(r *rig) {
		const file = "/private-1.0-py3-none-any.whl"
		r.Sh("python3 -m venv .venv")
		r.keep(".config/pip/pip.conf", "[global]\nindex-url = https://me:"+canary+"@"+api+"/simple\n")
		r.serve("/simple/private/", "text/html", fmt.Sprintf(`<a href="%s#sha256=%x">private</a>`, file, sha256.Sum256(wheel.Bytes())))
		r.serve(file, "application/zip", wheel.String())
		r.offered("pip:"+api, ".venv/bin/pip install -q --no-input --retries 0 private; .venv/bin/python -m private", "installed")
	})
}

func TestCargo(t *testing.T) {
	testhost.Need(t, "cargo", "rustc")
	const manifest = "[package]\nname = %q\nversion = \"1.0.0\"\n"
	crate := tarball(map[string]string{"private-1.0.0/Cargo.toml": fmt.Sprintf(manifest, "private"), "private-1.0.0/src/lib.rs": ""})
	r := newRig(t, testhost.Here(), "")
	sysroot := strings.TrimSpace(string(must.Get(exec.Command("rustc", "--print", "sysroot").Output())))
	r.Env = append(r.Env, "PATH="+filepath.Join(sysroot, "bin")+":/usr/bin:/bin", "CARGO_HTTP_CAINFO="+r.Home+"/certificates/own.pem")
	r.keep(".cargo/config.toml", "[registries.own]\nindex = \"sparse+https://"+api+"/index/\"\n")
	r.keep(".cargo/credentials.toml", "[registries.own]\ntoken = \"Bearer "+canary+"\"\n")
	r.Write("Cargo.toml", fmt.Sprintf(manifest, "app")+"[dependencies]\nprivate = { version = \"1\", registry = \"own\" }\n")
	r.Write("src/lib.rs", "")
	r.serve("/index/config.json", "application/json", `{"dl": "https://`+api+`/crates", "auth-required": true}`)
	r.serve("/index/pr/iv/private", "text/plain", fmt.Sprintf(`{"name": "private", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256(crate)))
	r.serve("/crates/private/1.0.0/download", "application/gzip", string(crate))
	r.offered("cargo:own", "cargo fetch; ls ~/.cargo/registry/cache/*", "private-1.0.0.crate")
}
