package runner

import (
	"cmp"
	"fmt"
	"net"
	"net/url"

	"marex/approvals"
	"marex/risk"
	"marex/runner/internal/tools"
)

func (r *Runner) webAction(tool string, args tools.Args, subject string) (*action, error) {
	if err := args.Validate(); err != nil {
		return nil, err
	}
	return &action{assessment: risk.Tool(tool), subject: subject, web: true, run: func(f *flight) Result {
		return f.landJob(f.runJob(tools.Job{Args: args, SearchURL: r.options.SearchURL}))
	}}, nil
}

// decodeSearch approves the search engine for this call alone: the user has named it in the configuration.
func (r *Runner) decodeSearch(args tools.WebSearchArgs) (*action, error) {
	act, err := r.webAction(toolWebSearch, args, args.Query)
	if err != nil {
		return nil, err
	}
	endpoint, err := url.Parse(r.options.SearchURL)
	if err != nil {
		return nil, fmt.Errorf("searchUrl: %w", err)
	}
	port := "443"
	if endpoint.Scheme == "http" {
		port = "80"
	}
	host, err := approvals.ParseHost(net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("searchUrl: %w", err)
	}
	act.hosts = []approvals.Host{host}
	return act, nil
}
