//! Devices by name.

use crate::error::{catch, list};
use crate::instance::Instance;
use crate::sync::lock;
use crate::{BoxError, Device, Error};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, Weak};

type Factory = dyn Fn(&Options) -> Result<Box<dyn Device>, BoxError> + Send + Sync;

/// Creates each device once, when a model first names it, and shares it among models.
///
/// `tract`, `ort` and `webgpu` are there from the start if their cargo features are on. Names are
/// matched without regard to case or surrounding spaces. The registry may be dropped before its
/// models.
pub struct Registry {
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    factory: Arc<Factory>,
    options: Options,
    instance: Arc<Created>,
}

type Created = Mutex<Option<Arc<Instance>>>;

/// How to get a registry's devices later, without keeping those that exist alive.
#[derive(Clone)]
pub(crate) struct Recipes(BTreeMap<String, Recipe>);

#[derive(Clone)]
struct Recipe {
    factory: Arc<Factory>,
    options: Options,
    instance: Weak<Created>,
}

impl Recipes {
    /// The registry's own device while the registry lives, and else a new one.
    pub fn instance(&self, name: &str) -> Result<Arc<Instance>, Error> {
        let Recipe { factory, options, instance } = find(&self.0, name)?.clone();
        Entry { factory, options, instance: instance.upgrade().unwrap_or_default() }.instance(name)
    }
}

impl Entry {
    fn instance(&self, name: &str) -> Result<Arc<Instance>, Error> {
        let mut instance = lock(&self.instance);
        if let Some(instance) = &*instance {
            return Ok(instance.clone());
        }
        let created = catch(|| Ok(Instance::new(name, (self.factory)(&self.options)?)));
        Ok(instance.insert(Arc::new(created.map_err(Error::device(name))?)).clone())
    }
}

fn find<'a, T>(entries: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T, Error> {
    entries.get(name).ok_or_else(|| {
        let hint = match name {
            "tract" => " without the cargo feature `tract`",
            "ort" | "webgpu" => " without the cargo feature `ort`",
            _ => "",
        };
        let known = list(entries.keys());
        Error::Name(format!("there is no device `{name}`{hint}; the registry has {known}"))
    })
}

/// The settings of one device, from [`Registry::set_option`].
#[derive(Clone, Debug, Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// The option's value, if it is set, or an error that names it.
    pub fn get<T: FromStr<Err: fmt::Display>>(&self, key: &str) -> Result<Option<T>, BoxError> {
        let parse = |text: &String| text.parse().map_err(|e| format!("option {key}={text}: {e}"));
        Ok(self.0.get(key).map(parse).transpose()?)
    }

    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Fails if an option is set that is not one of `keys`, so that a misspelling is not ignored.
    pub fn allow_only(&self, keys: &[&str]) -> Result<(), BoxError> {
        match self.iter().find(|(key, _)| !keys.contains(key)) {
            Some((key, _)) => {
                Err(format!("unknown option `{key}`; it takes {}", list(keys)).into())
            }
            None => Ok(()),
        }
    }
}

pub(crate) fn normalise(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Registry {
    /// A registry of the built-in devices, none of them created yet.
    pub fn new() -> Self {
        let mut registry = Self { entries: BTreeMap::new() };
        crate::devices::register(&mut registry);
        registry
    }

    /// Adds a device, or replaces the one of that name for models built from now on. `create` is
    /// called on first use, and again only if it failed.
    pub fn register<D: Device>(
        &mut self,
        name: &str,
        create: impl Fn(&Options) -> Result<D, BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.add(name, Arc::new(move |options| Ok(Box::new(create(options)?))))
    }

    /// Adds a second device of the same kind as another, with options and an executor of its own.
    /// Pinning half a model to it makes a pipeline of two stages.
    pub fn register_like(&mut self, name: &str, other: &str) -> Result<&mut Self, Error> {
        let factory = find(&self.entries, &normalise(other))?.factory.clone();
        Ok(self.add(name, factory))
    }

    fn add(&mut self, name: &str, factory: Arc<Factory>) -> &mut Self {
        let entry = Entry { factory, options: Options::default(), instance: Arc::default() };
        self.entries.insert(normalise(name), entry);
        self
    }

    /// Adds a device that already exists. It takes no options.
    pub fn insert(&mut self, name: &str, device: impl Device) -> &mut Self {
        let device = Mutex::new(Some(device));
        self.register(name, move |options| {
            options.allow_only(&[])?;
            Ok(lock(&device).take().ok_or("a device that was inserted cannot be created again")?)
        })
    }

    /// Sets an option of a device that has not been created yet.
    pub fn set_option(&mut self, device: &str, key: &str, value: &str) -> Result<&mut Self, Error> {
        let device = normalise(device);
        if lock(&find(&self.entries, &device)?.instance).is_some() {
            return Err(Error::device(&device)("it is in use, so its options are fixed".into()));
        }
        self.entries.entry(device).and_modify(|entry| {
            entry.options.0.insert(key.trim().into(), value.trim().into());
        });
        Ok(self)
    }

    /// `name` is normalised.
    pub(crate) fn instance(&self, name: &str) -> Result<Arc<Instance>, Error> {
        find(&self.entries, name)?.instance(name)
    }

    pub(crate) fn recipes(&self) -> Recipes {
        let recipe = |(name, entry): (&String, &Entry)| {
            let (factory, options) = (entry.factory.clone(), entry.options.clone());
            (name.clone(), Recipe { factory, options, instance: Arc::downgrade(&entry.instance) })
        };
        Recipes(self.entries.iter().map(recipe).collect())
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.keys()).finish()
    }
}
