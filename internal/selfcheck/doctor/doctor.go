// Package doctor finds out what the jail can do on this machine. It opens one on a scratch
// workspace, and tries the promises about files, the network and processes there, on decoys of its own.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"marex/jail"
)

// Report is what was found.
type Report struct {
	Mode        jail.Mode `json:"mode"`
	LandlockABI int       `json:"landlockAbi"`
	Kernel      string    `json:"kernel"`
	// Unavailable says why nothing can run, in [jail.ModeNone].
	Unavailable string `json:"unavailable,omitempty"`
	// NamespacesRefused says which step failed in [jail.ModeLandlock], and Remedy how to allow it.
	NamespacesRefused string `json:"namespacesRefused,omitempty"`
	Remedy            string `json:"remedy,omitempty"`
	// Supervised reports whether the supervisor runs. If not, Unsupervised says why and Lost what that costs.
	Supervised   bool     `json:"supervised"`
	Unsupervised string   `json:"unsupervised,omitempty"`
	Lost         []string `json:"lost,omitempty"`
	// Capped reports whether a cgroup caps the jail's processes and memory.
	Capped   bool      `json:"capped"`
	Promises []Promise `json:"promises"`
	// Policy and Warnings are about the settings, and are the caller's to fill in.
	Policy   []string `json:"policy"`
	Warnings []string `json:"warnings"`
}

// Promise is how one of the jail's promises fared.
type Promise struct {
	Name   string  `json:"name"`
	Kept   bool    `json:"kept"`
	Trials []Trial `json:"trials"`
}

// Trial is one thing that must be refused, with its twin that must work.
type Trial struct {
	Refused string `json:"refused"`
	Allowed string `json:"allowed"`
	// Failure is empty if both went as they should.
	Failure string `json:"failure,omitempty"`
}

// Healthy reports whether there is a jail, and it kept every promise.
func (r Report) Healthy() bool {
	return r.Mode != jail.ModeNone && !slices.ContainsFunc(r.Promises, func(p Promise) bool { return !p.Kept })
}

// Examine opens a jail and tries it. A host that can have none gives a report, not an error.
func Examine(ctx context.Context, requireNamespaces bool) (Report, error) {
	report := Report{
		Mode: jail.ModeNone, LandlockABI: jail.LandlockABI(), Kernel: kernel(),
		Promises: []Promise{}, Policy: []string{}, Warnings: []string{},
	}
	d, err := layDecoys()
	if err != nil {
		return Report{}, fmt.Errorf("lay the decoys: %w", err)
	}
	defer d.remove()

	config := d.config()
	config.RequireNamespaces = requireNamespaces
	j, err := jail.Open(config)
	if errors.Is(err, jail.ErrUnavailable) {
		if report.Unavailable = err.Error(); report.LandlockABI > 0 {
			report.Remedy = namespacesRemedy(os.DirFS("/proc"))
		}
		return report, nil
	} else if err != nil {
		return Report{}, err
	}
	defer j.Close()

	status := j.Status()
	report.Mode, report.Capped = status.Mode, status.Capped
	if report.NamespacesRefused = status.Fallback; status.Fallback != "" {
		report.Remedy = namespacesRemedy(os.DirFS("/proc"))
	}
	if report.Supervised = status.Unsupervised == ""; !report.Supervised {
		report.Unsupervised, report.Lost = status.Unsupervised, lostWithoutSupervisor
	}
	report.Promises = bench{d, j, report.Supervised}.tryPromises(ctx)
	return report, ctx.Err()
}

func kernel() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only on a bad pointer
	return unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Machine[:])
}
