package config

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(Schema), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	if err != nil {
		t.Fatal(err)
	}
	if len(schema.Properties) != len(All) {
		t.Errorf("the schema has %d properties, for %d settings", len(schema.Properties), len(All))
	}
	samples := []string{
		`null`, `true`, `""`, `"auto"`, `"review"`, `"sandbox"`, `"anthropic"`, `"NAME_1"`, `"two words"`,
		`"https://a.test/v1"`, `"ftp://a.test"`, `"https://me@a.test"`, `[]`, `["NAME"]`, `["*.pem"]`, `[""]`, `[1]`,
		`-1`, `0`, `0.5`, `1`, `12.0`, `86400`, `86401`, `1000001`, `100000001`, `1073741825`,
		`{}`, `{"m": {"input": 1, "output": 2, "cached": 0, "cacheWrite": 3}}`, `{"m": {"input": -1}}`, `{"m": {"other": 1}}`,
	}
	for _, setting := range All {
		property := schema.Properties[setting.Name]
		if property == nil || property.Description == "" || strings.Trim(string(property.Default), `"`) != setting.Default {
			t.Errorf("%s: the schema has %+v", setting.Name, property)
		}
		for _, sample := range samples {
			content := []byte(`{"` + setting.Name + `": ` + sample + `}`)
			var instance any
			if err := json.Unmarshal(content, &instance); err != nil {
				t.Fatal(err)
			}
			_, loadErr := File("f").parse(content)
			if schemaErr := resolved.Validate(instance); (schemaErr == nil) != (loadErr == nil) {
				t.Errorf("%s: the schema says %v, and the loader %v", content, schemaErr, loadErr)
			}
		}
	}
}

func TestManualListsEverySettingAndVendor(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var rows []string
	for _, setting := range All {
		rows = append(rows, "| `"+setting.Name+"` | `"+setting.Variable()+"` | "+setting.Default)
	}
	for _, vendor := range vendors {
		rows = append(rows, "| `"+vendor.host+"` | `"+vendor.variable+"` |")
	}
	for _, row := range rows {
		if !strings.Contains(string(page), row) {
			t.Errorf("no row starts with %s", row)
		}
	}
}
