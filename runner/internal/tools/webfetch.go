package tools

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"

	"marex/risk"
)

const maxCellSpan = 100

// WebFetchArgs asks for a page.
type WebFetchArgs struct {
	URL string `json:"url"`
}

// Validate implements [Args].
func (a WebFetchArgs) Validate() error {
	if err := bounded("url", a.URL, maxURLBytes); err != nil {
		return err
	}
	_, err := parseWebURL(a.URL)
	return err
}

// Tool implements [Args].
func (WebFetchArgs) Tool() Tool {
	return Tool{
		Name: "WebFetch", Level: risk.Medium, Reason: "uses the network", Needs: Web,
		Description: "Fetch a web page as Markdown.",
		Schema:      Schema(`"url"`, `"url":{"type":"string"}`),
	}
}

// Operands implements [Args].
func (a WebFetchArgs) Operands() (subject, path string) { return a.URL, "" }

func (a WebFetchArgs) run(request) (Output, error) {
	return textOutput(overProxy(func(w web) (string, error) { return w.fetch(a) }))
}

func (w web) fetch(args WebFetchArgs) (string, error) {
	address, err := parseWebURL(args.URL)
	if err != nil {
		return "", err
	}
	page, err := w.get(address, "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5")
	if err != nil {
		return "", fmt.Errorf("cannot fetch %s: %w", address.Redacted(), err)
	}
	text, err := page.text()
	switch {
	case !page.ok:
		return "", fmt.Errorf("%s answered %s\n%s", page.url.Redacted(), page.status, cut(text, 2000))
	case err != nil:
		return "", fmt.Errorf("cannot show %s: %w", page.url.Redacted(), err)
	case strings.TrimSpace(text) == "":
		text = "[The page has no text. WebFetch runs no scripts.]"
	}
	if page.url.String() != address.String() {
		text = fmt.Sprintf("[Redirected to %s]\n\n%s", page.url.Redacted(), text)
	}
	if page.partial || len(text) > maxDownloadBytes {
		text = fmt.Sprintf("%s\n[The page goes on past %s, the most that WebFetch reads.]", cut(text, maxDownloadBytes), size(maxDownloadBytes))
	}
	return text, nil
}

// text decodes the body, and turns HTML into Markdown.
func (d download) text() (string, error) {
	mediaType, _, _ := strings.Cut(strings.ToLower(cmp.Or(d.contentType, http.DetectContentType(d.body))), ";")
	mediaType = strings.TrimSpace(mediaType)
	body := d.body
	// Without a declaration the library judges by the first kilobyte, and takes ASCII there for Windows-1252.
	if encoding, _, certain := charset.DetermineEncoding(body, d.contentType); certain || !utf8.Valid(body) {
		var err error
		if body, err = encoding.NewDecoder().Bytes(body); err != nil {
			return "", err
		}
	}
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	switch {
	case isBinary(body), mediaType == "application/pdf":
		return "", fmt.Errorf("it is %.100s, not text: download it with Bash if it is needed", mediaType)
	case mediaType == "text/html", mediaType == "application/xhtml+xml":
		return markdown(body, d.url)
	}
	return string(body), nil
}

func markdown(page []byte, address *url.URL) (string, error) {
	document, err := html.Parse(bytes.NewReader(page))
	if err != nil { // pages that never close their tags nest deeper than the parser goes
		return fmt.Sprintf("[Only the text is shown: %v]\n%s", err, bareText(page)), nil
	}
	var title string
	for node := range document.Descendants() {
		if node.DataAtom == atom.Title && node.Parent.DataAtom == atom.Head && node.FirstChild != nil {
			title = "Title: " + oneLine(node.FirstChild.Data, 500) + "\n\n"
		}
		node.Attr = slices.DeleteFunc(node.Attr, isBulky)
	}
	links := *address
	links.User = nil
	text, err := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(
			table.WithHeaderPromotion(true), table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
		),
	)).ConvertNode(document, converter.WithDomain(links.String()))
	return title + string(text), err
}

// bareText returns each run of text in a page on a line of its own.
func bareText(page []byte) string {
	var text strings.Builder
	var previous html.Token
	for tokens := html.NewTokenizer(bytes.NewReader(page)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		isCode := previous.Type == html.StartTagToken && (previous.DataAtom == atom.Script || previous.DataAtom == atom.Style)
		if line := strings.TrimSpace(token.Data); token.Type == html.TextToken && !isCode && line != "" {
			text.WriteString(line + "\n")
		}
		previous = token
	}
	return text.String()
}

// isBulky picks the attributes that would fill the result with nothing to read.
func isBulky(attribute html.Attribute) bool {
	switch attribute.Key {
	case "src", "href":
		return strings.HasPrefix(attribute.Val, "data:")
	case "colspan", "rowspan":
		span, err := strconv.Atoi(attribute.Val)
		return err != nil || span > maxCellSpan
	}
	return false
}

func oneLine(text string, limit int) string {
	return cut(strings.Join(strings.Fields(text), " "), limit)
}
