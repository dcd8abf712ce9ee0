package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const maxSearchResults = 10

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
