package runner

import (
	"errors"
	"slices"

	"marex/approvals"
	"marex/jail/shellquote"
)

const notOwnRemote = "This was not one of the workspace's remotes when marex started."

func isAmong(remote approvals.Remote, remotes []approvals.Remote) bool {
	return slices.ContainsFunc(remotes, func(other approvals.Remote) bool { return other.String() == remote.String() })
}

func (g *gitCall) checkBounds(remote approvals.Remote) error {
	server, _ := remote.Server() // it has been parsed
	_, credentialErr := g.grants().Check(approvals.Credentials, gitCredential)
	_, remoteErr := g.grants().Check(approvals.GitRemotes, remote.String())
	return errors.Join(credentialErr, remoteErr, g.grants().CheckHost(server))
}

// isGranted reports whether the user's login may be used at the remote with no prompt. Allowing a push allows that too.
func (g *gitCall) isGranted(remote approvals.Remote) bool {
	return g.checkBounds(remote) == nil && (slices.Contains(g.grants().Standing().Entries[approvals.GitRemotes], remote.String()) ||
		isAmong(remote, g.runner.git.own) && (g.lending.isAllowed(gitCredential) || len(g.pushPatterns()) > 0))
}

// allowRemote decides whether the user's login may be used at a remote, asking if need be.
func (g *gitCall) allowRemote(remote approvals.Remote) error {
	if err := g.checkBounds(remote); err != nil {
		return refuse(ByAdministrator, "Refused: %w.", err)
	} else if g.isGranted(remote) {
		return nil
	}
	with := "your git's stored login"
	if remote.Scheme == "ssh" {
		with = "your ssh keys and config"
	}
	request := approvals.Request{
		Kind: approvals.KindRemote, Remote: remote.String(),
		Grant: &approvals.Grant{List: approvals.GitRemotes, Entries: []string{remote.String()}, Here: true},
		Opens: []string{"listing and fetching this repository with " + with + ", until this call ends", "a push asks again"},
	}
	remedy := "To fetch, add --credential " + gitCredential + "; to push, add --allow-push BRANCH"
	if !isAmong(remote, g.runner.git.own) {
		request.Warnings = []string{notOwnRemote}
		remedy = "They can run: marex permissions add gitRemotes " + shellquote.Join(remote.String())
	}
	return g.askOnce(remote.String(), remedy, request)
}
