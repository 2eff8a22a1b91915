//! These tests hold the schema, the reader and the manual to each other.

use std::collections::BTreeSet;

use ringwall_policy::{KEYS, Policy, presets, schema};
use serde_json::{Value, json};

/// Returns each table that a project may write, as its path, its keys and its schema's properties.
fn tables() -> Vec<(&'static str, &'static [&'static str], serde_json::Map<String, Value>)> {
    let schema: Value = serde_json::from_str(&schema()).unwrap();
    let own = KEYS.iter().filter(|(path, _)| !path.starts_with("snapshot"));
    own.map(|&(path, keys)| {
        let table = path.split_terminator('.').fold(&schema, |table, name| match name {
            "NAME" => &table["additionalProperties"],
            _ => table["properties"][name].get("items").unwrap_or(&table["properties"][name]),
        });
        assert_eq!(table["additionalProperties"], false, "{path}");
        (path, keys, table["properties"].as_object().unwrap().clone())
    })
    .collect()
}

fn toml(value: &Value) -> String {
    let joined = |members: Vec<String>| members.join(", ");
    match value {
        Value::Array(members) => format!("[{}]", joined(members.iter().map(toml).collect())),
        Value::Object(pairs) => {
            format!(
                "{{ {} }}",
                joined(
                    pairs.iter().map(|(key, value)| format!("{key:?} = {}", toml(value))).collect()
                )
            )
        }
        plain => plain.to_string(),
    }
}

/// Parses a policy that has what other keys refer to, with `key` set or left out.
fn parse(path: &str, key: &str, value: Option<&Value>) -> Result<Policy, ringwall_policy::Error> {
    let mut file = json!({
        "version": 1,
        "network": {
            "presets": ["claude"], "allow": ["docs.example.com"], "upstream_proxy": "http://proxy.test:1",
            "rule": [{ "host": "a.test", "repositories": ["a/b"] }],
        },
        "service": [{ "name": "models", "port": 1, "to": "host:1" }],
        "secret": { "NAME": { "hosts": ["a.test"] }, "API_KEY": { "hosts": ["a.test"] } },
        "sandbox": { "setup": "true" },
        "models": { "prices": { "own": { "input": 1, "output": 1 } } },
        "forge": {},
        "role": { "own": {} },
        "harness": { "own": { "base": "codex", "url": "https://a.test" } },
        "gate": [{ "name": "a", "run": "true" }],
    });
    let table = path.split_terminator('.').fold(&mut file, |table, name| {
        let name = if name == "NAME" && table.get("own").is_some() { "own" } else { name };
        if table[name].is_array() { &mut table[name][0] } else { &mut table[name] }
    });
    match key {
        "refresh" => table["command"] = json!("true"),
        "branches" => table["access"] = json!("push"),
        "aws_services" => table["aws_regions"] = json!(["r"]),
        "aws_regions" => table["aws_services"] = json!(["s"]),
        _ => {}
    }
    table[key] = value.cloned().unwrap_or_default();
    table
        .as_object_mut()
        .unwrap()
        .retain(|name, value| !value.is_null() && (key, &**name) != ("compose", "to"));
    let lines =
        file.as_object().unwrap().iter().map(|(key, value)| format!("{key} = {}\n", toml(value)));
    Policy::parse(&lines.collect::<String>())
}

#[test]
fn the_schema_has_the_parsers_keys_and_presets() {
    for (path, keys, properties) in tables() {
        let keys = BTreeSet::from_iter(keys.iter().copied().filter(|&key| key != "snapshot"));
        assert_eq!(BTreeSet::from_iter(properties.keys().map(String::as_str)), keys, "[{path}]");
    }
    let schema: Value = serde_json::from_str(&schema()).unwrap();
    assert_eq!(schema["definitions"]["preset"]["enum"], json!(Vec::from_iter(presets::names())));
}

#[test]
fn the_parser_takes_the_schemas_examples_and_choices_and_has_its_defaults() {
    for (path, _, properties) in tables().into_iter().filter(|(path, ..)| !path.is_empty()) {
        for (key, property) in properties.iter().filter(|(key, _)| *key != "rule") {
            let listed =
                ["examples", "enum"].into_iter().filter_map(|list| property[list].as_array());
            let values: Vec<_> = listed.flatten().chain(property.get("default")).collect();
            assert!(property["description"].is_string() && !values.is_empty(), "{path}.{key}");
            for value in values {
                parse(path, key, Some(value))
                    .unwrap_or_else(|error| panic!("{path}.{key}: {error}"));
            }
            if let Some(default) = property.get("default") {
                let [written, unwritten] =
                    [Some(default), None].map(|value| parse(path, key, value).unwrap());
                assert_eq!(*written, *unwritten, "{path}.{key}");
            }
            assert!(parse(path, key, Some(&json!([[]]))).is_err(), "{path}.{key}");
        }
    }
}

#[test]
fn the_reference_names_every_key() {
    let page = include_str!("../../../docs/policy.md");
    let keys =
        tables().into_iter().filter(|(path, ..)| !path.is_empty()).flat_map(|(_, keys, _)| keys);
    for key in keys.chain(ringwall_policy::baseline::KEYS) {
        assert!(page.contains(&format!("`{key}`")), "{key}");
    }
}

#[test]
fn the_manual_has_the_schema_that_the_keys_give() {
    let published = include_str!("../../../docs/ringwall.schema.json");
    assert!(
        published.trim_end() == schema(),
        "run: cargo run -p ringwall -- policy schema > docs/ringwall.schema.json"
    );
}
