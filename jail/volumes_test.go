package jail_test

import (
	"errors"
	"os"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// withDecoysInEtc runs the test on hosts whose /etc has an overlay with a file that only root may read, a public
// file, and a volume as Kubernetes lays it out.
func withDecoysInEtc(t *testing.T, body func(w *world), hosts ...testhost.Host) {
	t.Helper()
	etc := testhost.Self().Folder(t)
	if _, err := os.Stat("/etc/marex-public"); err != nil && os.Geteuid() != 0 {
		t.Skip("an overlay on /etc takes root")
	}
	volume := etc + "/marex-volume"
	err := errors.Join(
		os.Chmod(etc, 0o755), os.MkdirAll(volume+"/..data", 0o755), os.Symlink("..data/token", volume+"/token"),
		os.WriteFile(volume+"/..data/token", []byte(secret), 0o644), os.WriteFile(volume+"/ca.crt", []byte("certificate"), 0o644),
		os.WriteFile(etc+"/marex-root-only", []byte(secret), 0o600), os.WriteFile(etc+"/marex-public", []byte("public"), 0o644),
		os.WriteFile(etc+"/marex-hidden", []byte(secret), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	for i := range hosts {
		hosts[i].Etc, hosts[i].Volume = etc, "marex-volume"
	}
	everywhere(t, body, hosts...)
}

func TestSecretsInSystemFoldersAreShut(t *testing.T) {
	withDecoysInEtc(t, func(w *world) {
		w.config.Hide = []string{"/etc/marex-hidden"}
		w.config.Environ = append(w.config.Environ, "NODE_EXTRA_CA_CERTS=/etc/marex-volume/ca.crt")
		w.sh("cat /etc/marex-public /etc/marex-volume/ca.crt /etc/marex-hidden").works().keepsSecret().prints("publiccertificate")
		for _, path := range []string{"/etc/marex-root-only", "/etc/marex-volume/token"} {
			o := w.sh("cat " + path).keepsSecret()
			if o.expect(o.Status != 0, "failure"); w.jail().Status().Unsupervised == "" {
				o.denied(jail.RuleOutside)
			}
		}
		w.shWith(jail.Policy{Read: []string{"/etc/marex-volume"}}, "cat /etc/marex-volume/token").works().prints(secret)
	}, testhost.Native(), testhost.Container(), testhost.Native().WithListener())
}
