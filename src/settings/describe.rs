//! The table of settings as vkconfig and the manual show it.

use super::{GROUPS, Kind, Mark, PRESETS, Preset, Setting, all, variable_for};
use serde_json::{Value, json};

/// The `features` of a layer manifest.
pub fn vkconfig_features() -> Value {
    let groups = GROUPS.iter().map(|group| {
        json!({
            "key": format!("{}_group", group.label.to_lowercase().replace(' ', "_")),
            "label": group.label,
            "description": group.description,
            "type": "GROUP",
            "settings": Value::from_iter(group.settings.iter().map(entry)),
        })
    });
    json!({
        "settings": Value::from_iter(groups),
        "presets": Value::from_iter(PRESETS.iter().map(preset)),
    })
}

fn entry(setting: &Setting) -> Value {
    let mut entry = json!({
        "key": setting.key,
        "env": variable_for(setting.key),
        "label": setting.label,
        "description": setting.description.replace('`', ""),
        "default": typed(setting.kind, setting.default),
        "view": if setting.marks.contains(&Mark::Advanced) { "ADVANCED" } else { "STANDARD" },
    });
    entry["type"] = Value::from(match setting.kind {
        Kind::Boolean => "BOOL",
        Kind::Integer => "INT",
        Kind::Number => "FLOAT",
        Kind::Text => "STRING",
        Kind::OutputFile => "SAVE_FILE",
        Kind::List => "LIST",
        Kind::Choice(choices) => {
            let flag = |(key, about): &_| json!({"key": key, "label": key, "description": about});
            entry["flags"] = choices.iter().map(flag).collect();
            "ENUM"
        }
    });
    entry
}

/// vkconfig leaves alone what a preset does not name, so each one undoes what the others change.
fn preset(preset: &Preset) -> Value {
    let value_in = |preset: &Preset, key| Some(preset.values.iter().find(|it| it.0 == key)?.1);
    let changed = all().filter(|it| PRESETS.iter().any(|any| value_in(any, it.key).is_some()));
    let values = changed.map(|setting| {
        let text = value_in(preset, setting.key).unwrap_or(setting.default);
        json!({"key": setting.key, "value": typed(setting.kind, text)})
    });
    json!({
        "label": preset.label,
        "description": preset.description,
        "settings": Value::from_iter(values),
    })
}

fn typed(kind: Kind, text: &str) -> Value {
    match kind {
        Kind::Boolean | Kind::Integer | Kind::Number => text.parse().unwrap_or_default(),
        Kind::List => {
            text.split_terminator(',').map(|key| json!({"key": key, "enabled": true})).collect()
        }
        Kind::Text | Kind::OutputFile | Kind::Choice(_) => text.into(),
    }
}

/// A heading and a Markdown table for each group.
pub fn manual() -> String {
    let mut text = String::new();
    for group in GROUPS {
        text += &format!("### {}\n\n| Key | Default | Meaning |\n|---|---|---|\n", group.label);
        for Setting { key, default, description, kind, marks, .. } in group.settings {
            let star = if marks.contains(&Mark::Gfxrecon) { " \\*" } else { "" };
            let default = if default.is_empty() { "none".into() } else { format!("`{default}`") };
            text += &format!("| `{key}`{star} | {default} | {description}");
            if let Kind::Choice(choices) = kind {
                text.extend(choices.iter().map(|(name, about)| format!("<br>`{name}`: {about}")));
            }
            text += " |\n";
        }
        text += "\n";
    }
    text
}
