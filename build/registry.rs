//! The parts of vk.xml and video.xml that describe Vulkan, indexed by name.

use crate::{declaration::Declaration, quirks};
use std::collections::{BTreeMap, BTreeSet};
use vk_parse::{
    Command, EnumSpec, EnumsChild, ExtensionChild, InterfaceItem, RegistryChild, TypeCodeMarkup,
    TypeMember, TypeSpec, TypesChild,
};

pub enum TypeDefinition {
    Alias(String),
    Handle { dispatchable: bool, object_type: String },
    Enum,
    Flags { bits: Option<String>, wide: bool },
    Struct(Vec<Declaration>),
    Union(Vec<Declaration>),
    FunctionPointer,
}

#[derive(Default)]
pub struct Enumeration {
    pub is_bitmask: bool,
    pub wide: bool,
    /// Without aliases.
    pub values: BTreeMap<i128, String>,
}

#[derive(Clone)]
pub struct Prototype {
    pub result: String,
    pub parameters: Vec<Declaration>,
}

/// A core version or an extension, with what it adds.
pub struct Provider {
    pub name: String,
    pub is_device_extension: bool,
    pub types: Vec<String>,
    pub commands: Vec<String>,
}

#[derive(Default)]
pub struct Registry {
    pub types: BTreeMap<String, TypeDefinition>,
    pub enumerations: BTreeMap<String, Enumeration>,
    /// Integer constants outside any enumeration.
    pub constants: BTreeMap<String, i128>,
    pub commands: BTreeMap<String, Prototype>,
    pub command_aliases: BTreeMap<String, String>,
    pub providers: Vec<Provider>,
    /// Extensions, with the core version or later extension that took each over.
    pub promotions: BTreeMap<String, String>,
    pub formats: Vec<vk_parse::Format>,
    values: BTreeMap<String, i128>,
    value_aliases: BTreeMap<String, String>,
}

fn is_vulkan(api: &Option<String>) -> bool {
    api.as_ref().is_none_or(|list| list.split(',').any(|api| api == "vulkan"))
}

/// Reads the C integer literals that the registry uses; other constants give `None`.
fn integer(text: &str) -> Option<i128> {
    if let Some(inverted) = text.strip_prefix("(~") {
        let (digits, suffix) = inverted.split_once('U')?;
        let all_ones = if suffix.starts_with("LL") { u64::MAX } else { u32::MAX.into() };
        return Some(i128::from(all_ones - digits.parse::<u64>().ok()?));
    }
    let text = text.trim_end_matches(['U', 'L', 'u']);
    match text.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

impl Registry {
    pub fn load(paths: &[&str]) -> Self {
        let mut registry = Self::default();
        for path in paths {
            let (parsed, errors) = vk_parse::parse_file(path.as_ref()).expect("a registry file");
            assert!(errors.is_empty(), "{path}: {errors:?}");
            parsed.0.into_iter().for_each(|child| registry.add(child));
        }
        let declare = |list: &[&str]| list.iter().map(|code| Declaration::parse(code)).collect();
        for (name, members) in quirks::types::FOREIGN_STRUCTS {
            registry.types.insert((*name).into(), TypeDefinition::Struct(declare(members)));
        }
        for (extension, name, parameters) in quirks::commands::UNREGISTERED {
            let prototype = Prototype { result: "void".into(), parameters: declare(parameters) };
            registry.commands.insert((*name).into(), prototype);
            let commands = vec![(*name).into()];
            registry.providers.push(Provider {
                name: (*extension).into(),
                is_device_extension: true,
                types: vec![],
                commands,
            });
        }
        registry
    }

    /// Follows aliases to a type's own name.
    pub fn type_name<'a>(&'a self, name: &'a str) -> &'a str {
        match self.types.get(name) {
            Some(TypeDefinition::Alias(target)) => self.type_name(target),
            _ => name,
        }
    }

    /// Follows aliases to a command's own name.
    pub fn command_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.command_aliases.get(name).map_or(name, |target| self.command_name(target))
    }

    /// The value of a literal, an enumerant or a constant.
    pub fn value(&self, name: &str) -> i128 {
        integer(name)
            .or_else(|| self.values.get(name).copied())
            .or_else(|| self.value_aliases.get(name).map(|target| self.value(target)))
            .unwrap_or_else(|| panic!("{name} is not in the registry"))
    }

    /// Providers whose commands and structs the wire format has.
    pub fn recordable_providers(&self) -> impl Iterator<Item = &Provider> {
        let unknown = quirks::extensions::NOT_IN_WIRE_FORMAT;
        self.providers.iter().filter(|provider| !unknown.contains(&provider.name.as_str()))
    }

    pub fn recordable_types(&self) -> BTreeSet<&str> {
        let names = self.recordable_providers().flat_map(|provider| &provider.types);
        names.map(|name| self.type_name(name)).collect()
    }

    /// The extensions that bring each type, for the types that only device extensions bring.
    pub fn device_extensions_by_type(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut providers: BTreeMap<&str, Vec<&Provider>> = BTreeMap::new();
        for provider in &self.providers {
            for name in &provider.types {
                providers.entry(self.type_name(name)).or_default().push(provider);
            }
        }
        providers.retain(|_, all| all.iter().all(|provider| provider.is_device_extension));
        providers
            .into_iter()
            .map(|(name, all)| (name, all.iter().map(|it| it.name.as_str()).collect()))
            .collect()
    }

    fn add(&mut self, child: RegistryChild) {
        match child {
            RegistryChild::Types(types) => {
                for child in types.children {
                    match child {
                        TypesChild::Type(item) if is_vulkan(&item.api) => self.add_type(item),
                        _ => {}
                    }
                }
            }
            RegistryChild::Enums(group) => {
                let name = group.name.filter(|_| group.kind.as_deref() != Some("constants"));
                if let Some(name) = &name {
                    let enumeration = self.enumerations.entry(name.clone()).or_default();
                    enumeration.is_bitmask = group.kind.as_deref() == Some("bitmask");
                    enumeration.wide = group.bitwidth == Some(64);
                }
                for child in group.children {
                    if let EnumsChild::Enum(item) = child {
                        self.add_value(item, name.clone(), 0);
                    }
                }
            }
            RegistryChild::Commands(list) => {
                list.children.into_iter().for_each(|command| self.add_command(command));
            }
            RegistryChild::Feature(version) if is_vulkan(&Some(version.api.clone())) => {
                self.add_provider(version.name, 0, false, version.children);
            }
            RegistryChild::Extensions(list) => {
                for item in list.children.into_iter().filter(|item| is_vulkan(&item.supported)) {
                    self.promotions.extend(item.promotedto.map(|to| (item.name.clone(), to)));
                    let is_for_devices = item.ext_type.as_deref() == Some("device");
                    self.add_provider(
                        item.name,
                        item.number.unwrap_or(0),
                        is_for_devices,
                        item.children,
                    );
                }
            }
            RegistryChild::Formats(list) => self.formats = list.children,
            _ => {}
        }
    }

    fn add_type(&mut self, item: vk_parse::Type) {
        let (mut name, mut base) = (item.name.clone(), String::new());
        let mut members = Vec::new();
        match item.spec {
            TypeSpec::Code(code) => {
                for markup in code.markup {
                    match markup {
                        TypeCodeMarkup::Name(text) => name = Some(text),
                        TypeCodeMarkup::Type(text) => base = text,
                        _ => {}
                    }
                }
            }
            TypeSpec::Funcpointer(function) => name = Some(function.proto.name),
            TypeSpec::Members(list) => members = list.into_iter().filter_map(member).collect(),
            _ => {}
        }
        let definition = match (item.alias, item.category.as_deref()) {
            (Some(target), _) => TypeDefinition::Alias(target),
            (_, Some("handle")) => TypeDefinition::Handle {
                dispatchable: base == "VK_DEFINE_HANDLE",
                object_type: item.objtypeenum.expect("a handle has an object type"),
            },
            (_, Some("enum")) => TypeDefinition::Enum,
            (_, Some("bitmask")) => TypeDefinition::Flags {
                bits: item.bitvalues.or(item.requires),
                wide: base == "VkFlags64",
            },
            (_, Some("struct")) => TypeDefinition::Struct(members),
            (_, Some("union")) => TypeDefinition::Union(members),
            (_, Some("funcpointer")) => TypeDefinition::FunctionPointer,
            _ => return,
        };
        self.types.insert(name.expect("a type has a name"), definition);
    }

    fn add_command(&mut self, command: Command) {
        match command {
            Command::Alias { name, alias } => drop(self.command_aliases.insert(name, alias)),
            Command::Definition(command) if is_vulkan(&command.api) => {
                let parameters = command.params.iter().filter(|item| is_vulkan(&item.api));
                let parameters = parameters.map(|item| Declaration {
                    stride: item.stride.clone(),
                    object_type: item.objecttype.clone(),
                    no_auto_validity: item.noautovalidity.is_some(),
                    ..Declaration::parse(&item.definition.code).with_len(&item.len, &item.altlen)
                });
                let result = command.proto.type_name.expect("a command has a return type");
                let prototype = Prototype { result, parameters: parameters.collect() };
                self.commands.insert(command.proto.name, prototype);
            }
            _ => {}
        }
    }

    fn add_provider(
        &mut self,
        name: String,
        number: i64,
        is_device_extension: bool,
        children: Vec<ExtensionChild>,
    ) {
        let mut provider =
            Provider { name, is_device_extension, types: Vec::new(), commands: Vec::new() };
        for child in children {
            let ExtensionChild::Require { api, depends, items, .. } = child else { continue };
            if !is_vulkan(&api) || depends.is_some_and(|on| on.starts_with("VKSC_")) {
                continue;
            }
            for item in items {
                match item {
                    InterfaceItem::Type { name, .. } => provider.types.push(name),
                    InterfaceItem::Command { name, .. } => provider.commands.push(name),
                    InterfaceItem::Enum(item) => self.add_value(item, None, number),
                    _ => {}
                }
            }
        }
        self.providers.push(provider);
    }

    fn add_value(&mut self, item: vk_parse::Enum, group: Option<String>, extension: i64) {
        if !is_vulkan(&item.api) {
            return;
        }
        let (value, extends) = match item.spec {
            EnumSpec::Alias { alias, .. } => {
                return drop(self.value_aliases.insert(item.name, alias));
            }
            EnumSpec::Offset { offset, extends, extnumber, dir } => {
                let value = 1_000_000_000 + (extnumber.unwrap_or(extension) - 1) * 1000 + offset;
                (Some(i128::from(if dir { value } else { -value })), Some(extends))
            }
            EnumSpec::Bitpos { bitpos, extends } => (Some(1 << bitpos), extends),
            EnumSpec::Value { value, extends } => (integer(&value), extends),
            _ => return,
        };
        let Some(value) = value else { return };
        self.values.insert(item.name.clone(), value);
        match extends.or(group) {
            Some(group) => {
                let values = &mut self.enumerations.entry(group).or_default().values;
                values.entry(value).or_insert(item.name);
            }
            None => drop(self.constants.insert(item.name, value)),
        }
    }
}

fn member(item: TypeMember) -> Option<Declaration> {
    let TypeMember::Definition(item) = item else { return None };
    is_vulkan(&item.api).then(|| Declaration {
        selector: item.selector,
        object_type: item.objecttype,
        value: item.values,
        no_auto_validity: item.noautovalidity.is_some(),
        ..Declaration::parse(&item.code).with_len(&item.len, &item.altlen)
    })
}
