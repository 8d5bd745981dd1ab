//! A file system with less free space than the start will write.

use crate::check::context::NodeContext;
use crate::facts::space::Shortage;
use crate::finding::{Code, Consequence, Finding, Remedy};
use crate::sys::path::Shown;
use crate::words::{self, counted, size};

pub fn check(context: &mut NodeContext) {
    let node = context.node;
    for shortage in &node.shortages {
        let dirs = shortage.log_dirs.iter().map(|number| node.log_dirs[*number].path().to_owned());
        let mut dirs: Vec<_> = dirs.collect();
        dirs.sort_by_key(|dir| context.forecast.effect_of(dir));
        let shared = match &dirs[1..] {
            [] => String::new(),
            others => format!(", which it shares with {},", words::some_of(others.iter().map(|dir| dir.shown()))),
        };
        let message = format!("Its file system{shared} has {}{}", amounts(shortage), ways_out(shortage));
        let removable: Vec<_> = shortage.removable.paths.iter().map(|(path, ..)| path.clone()).collect();
        let finding = Finding::new(Code::DiskFull, &dirs[0], message).related(removable.clone());
        let padded = if shortage.removable.padding_bytes > 0 { dirs } else { Vec::new() };
        let consequence = match context.forecast.effect_of(&finding.path) {
            Some(effect) if effect.is_known() => Consequence::Start(effect),
            _ => Consequence::MayRunOutOfSpace,
        };
        context.report(finding.next_start(consequence).remedy(Remedy::FreeSpace { removable, padded }));
    }
}

fn amounts(Shortage { free, needed, reserved_bytes, .. }: &Shortage) -> String {
    let (has, needs) = match (free.bytes < needed.bytes, free.inodes < needed.inodes) {
        (true, false) => (size(free.bytes), size(needed.bytes)),
        (false, _) => (counted(free.inodes, "inode"), counted(needed.inodes, "inode")),
        (true, true) => {
            [free, needed].map(|it| format!("{} and {}", size(it.bytes), counted(it.inodes, "inode"))).into()
        }
    };
    let reserve = match *reserved_bytes {
        bytes if bytes > 0 && free.bytes < needed.bytes => format!(" Another {} is reserved for root.", size(bytes)),
        _ => String::new(),
    };
    format!("{has} free, and the start needs about {needs}.{reserve}")
}

fn ways_out(Shortage { removable, .. }: &Shortage) -> String {
    let (bytes, inodes) =
        removable.paths.iter().fold((0, 0), |sum, (_, bytes, inodes)| (sum.0 + bytes, sum.1 + inodes));
    let listed =
        words::some_of(removable.paths.iter().map(|(path, bytes, _)| format!("{} ({})", path.shown(), size(*bytes))));
    let mut text = match inodes {
        0 => " No file of Kafka's can be removed without loss.".to_owned(),
        _ => format!(
            " Removing these loses nothing, and frees {} and {}: {listed}.",
            size(bytes),
            counted(inodes, "inode")
        ),
    };
    if removable.padding_bytes > 0 {
        text += &format!(" Making the padding of the indexes sparse again frees {}.", size(removable.padding_bytes));
    }
    if removable.stray_bytes > 0 {
        let stray = size(removable.stray_bytes);
        text += &format!(" -stray directories take {stray}. Move them to another disk: they may be the only copy.");
    }
    text
}
