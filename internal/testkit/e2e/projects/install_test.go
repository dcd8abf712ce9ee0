package projects

import (
	"testing"

	"marex/internal/testkit/e2e"
)

func TestNpmInstallsFromItsRegistry(t *testing.T) {
	each(t, "", func(t *testing.T, s *e2e.Scratch) {
		s.Write("package.json", `{"name": "app"}`)
		s.Jailed(`npm install is-number@7.0.0; node -p 'require("is-number")(1)'`, npmOnline(t)...).Want(0).Out("true")
	})
}

func TestPipInstallsFromItsIndex(t *testing.T) {
	each(t, "python/bin/pip", func(t *testing.T, s *e2e.Scratch) {
		s.Jailed(`pip install --target deps six==1.16.0; PYTHONPATH=deps python3 -c 'import six; print(six.__version__)'`,
			pythonOnline(t)...).Want(0).Out("\n1.16.0\n")
	})
}
