package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"marex/risk"
)

const maxSearchResults = 10

// WebSearchArgs asks a search engine.
type WebSearchArgs struct {
	Query string `json:"query"`
}

// Validate implements [Args].
func (a WebSearchArgs) Validate() error {
	return bounded("query", strings.TrimSpace(a.Query), maxURLBytes/4)
}

// Tool implements [Args].
func (WebSearchArgs) Tool() Tool {
	return Tool{
		Name: "WebSearch", Level: risk.Medium, Reason: "uses the network", Needs: SearchEngine,
		Description: "Search the web.",
		Schema:      Schema(`"query"`, `"query":{"type":"string"}`),
	}
}

// Operands implements [Args].
func (a WebSearchArgs) Operands() (subject, path string) { return a.Query, "" }

func (a WebSearchArgs) run(r request) (Output, error) {
	return textOutput(overProxy(func(w web) (string, error) { return w.search(r.SearchURL, a) }))
}

func (w web) search(endpoint string, args WebSearchArgs) (string, error) {
	address, err := parseWebURL(endpoint)
	if err != nil {
		return "", fmt.Errorf("searchUrl in the configuration is wrong: %w", err)
	}
	if strings.Trim(address.Path, "/") == "" {
		address.Path = "/search"
	}
	query := address.Query()
	query.Set("q", args.Query)
	query.Set("format", "json")
	address.RawQuery = query.Encode()

	const hint = "searchUrl must name a SearXNG instance that has json among its search formats"
	page, err := w.get(address, "application/json")
	if err != nil {
		return "", fmt.Errorf("cannot search: %w", err)
	} else if !page.ok {
		return "", fmt.Errorf("the search engine answered %s; %s", page.status, hint)
	}
	var answer struct {
		Results []struct{ Title, URL, Content string }
	}
	if json.Unmarshal(decode(page.body), &answer) != nil || answer.Results == nil {
		return "", errors.New("the search engine's answer is not a list of results; " + hint)
	}
	if len(answer.Results) == 0 {
		return "No results.", nil
	}
	var list strings.Builder
	for i, result := range answer.Results[:min(len(answer.Results), maxSearchResults)] {
		fmt.Fprintf(&list, "%d. %s\n   %s\n   %s\n", i+1, oneLine(result.Title, 300), oneLine(result.URL, 2000), oneLine(result.Content, 1000))
	}
	return list.String(), nil
}
