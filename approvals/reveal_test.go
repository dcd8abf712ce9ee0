package approvals

import "testing"

func TestTheAdministratorsHideGlobsMayBeAbsolute(t *testing.T) {
	places := Places{Home: "/marex-test/u", Workspace: "/marex-test/u/w"}
	for glob, want := range map[string]bool{
		"*.key": true, "/conf": true, "/marex-test/u/w/conf/a.key": true, "~/w/conf": true, "~/**/*.key": true, "../w/conf/*": true,
		"*.pem": false, "~/conf": false, "/marex-test/u/other/**": false, "../conf": false,
	} {
		if got := places.hides(glob, "conf/a.key"); got != want {
			t.Errorf("%s hides conf/a.key: %v", glob, got)
		}
	}
}
