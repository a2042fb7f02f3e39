//! Which files may import which, where no wall between crates can say so.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{ItemUse, UseTree, visit::Visit};

use crate::harness::files_under;

/// A module's path from the root of its crate.
type Module = Vec<String>;

/// Every path that a file imports or spells out.
#[derive(Default)]
struct Paths(Vec<Module>);

impl Paths {
    fn add_tree(&mut self, mut path: Module, tree: &UseTree) {
        match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                self.add_tree(path, &inner.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_tree(path.clone(), tree);
                }
            }
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.0.push(path);
            }
            UseTree::Glob(_) => self.0.push(path),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }
}

/// For each file of a crate but its tests, the other files that it imports from.
fn imports(source_folder: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(source_folder);
    let mut files = BTreeMap::<Module, PathBuf>::new();
    for file in files_under(&root) {
        let inner = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = inner.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: Module = parts.filter(|part| part != "mod" && part != "lib").collect();
        if file.extension().unwrap() == "rs" && !module.contains(&"tests".to_owned()) {
            files.insert(module, file);
        }
    }
    let file_of = |module: &Module, path: Module| {
        let mut whole = module.clone();
        for part in path {
            match part.as_str() {
                "crate" => whole.clear(),
                "super" => drop(whole.pop()),
                "self" => {}
                _ => whole.push(part),
            }
        }
        while !files.contains_key(&whole) {
            whole.pop();
        }
        whole
    };
    let mut graph = BTreeMap::new();
    for (module, file) in &files {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        let used = paths.0.into_iter().map(|path| file_of(module, path));
        graph.insert(module.clone(), used.filter(|other| other != module).collect());
    }
    graph
}

/// The files that are in a circle of imports, or that import from one.
fn entangled(mut graph: BTreeMap<Module, BTreeSet<Module>>) -> BTreeMap<Module, BTreeSet<Module>> {
    loop {
        let left: BTreeSet<Module> = graph.keys().cloned().collect();
        graph.retain(|_, used| {
            used.retain(|other| left.contains(other));
            !used.is_empty()
        });
        if graph.len() == left.len() {
            return graph;
        }
    }
}

#[test]
fn no_files_of_the_command_line_or_of_tasks_import_each_other_in_a_circle() {
    let mut tasks = imports("node/core/src");
    tasks.retain(|module, _| module.starts_with(&["tasks".to_owned()]));
    for graph in [imports("node/cli/src"), tasks] {
        assert!(graph.values().flatten().count() > 50, "the imports are no longer found");
        assert_eq!(entangled(graph), BTreeMap::new());
    }
}

#[test]
fn the_engine_and_the_adapters_import_no_feature() {
    let allowed = BTreeMap::from([
        // An effect is released with the runtime, into which the engine never looks.
        ("engine", &["store", "node"][..]),
        ("store", &[]),
        ("sandbox", &[]),
        ("git", &["sandbox"]),
        ("runner", &["sandbox"]),
        ("tmux", &[]),
    ]);
    let mut checked = 0;
    for (module, used) in imports("node/core/src") {
        let Some(others) = module.first().and_then(|top| allowed.get(top.as_str())) else {
            continue;
        };
        for top in used.iter().filter_map(|other| other.first()) {
            assert!(*top == module[0] || others.contains(&top.as_str()), "{module:?} uses {top}");
            checked += 1;
        }
    }
    assert!(checked > 50, "the imports are no longer found");
}
