//! The solver converges on good matrices and names what is wrong with bad ones.

use std::path::Path;

use examples::{
    Error, Matrix, Parallel, Serial, TOLERANCE, check_definite, parse_matrix_market,
    read_matrix_market, solve,
};

const SYMMETRIC: &str = "%%MatrixMarket matrix coordinate real symmetric\n";
const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";

/// Solves for all ones, on `parallel` and serially, and returns the iterations on `parallel`.
fn converge(matrix: &Matrix) -> usize {
    check_definite(&Parallel, matrix).unwrap();
    let rhs = matrix.row_sums();
    let ours = solve(&Parallel, matrix, &rhs).unwrap();
    let serial = solve(&Serial, matrix, &rhs).unwrap();
    for solution in [&ours, &serial] {
        assert!(matrix.relative_residual(&solution.x, &rhs) < 1.1 * TOLERANCE);
    }
    assert_eq!(solve(&Parallel, matrix, &rhs).unwrap(), ours);
    ours.iterations
}

#[track_caller]
fn assert_refused(banner: &str, rest: &str, cause: &str) {
    let error = parse_matrix_market(&format!("{banner}{rest}"))
        .and_then(|matrix| {
            check_definite(&Parallel, &matrix)?;
            solve(&Parallel, &matrix, &matrix.row_sums())
        })
        .expect_err(rest)
        .to_string();
    assert!(error.contains(cause), "{rest:?} gave {error:?}");
}

#[test]
fn poisson_converges_in_about_twice_its_side() {
    for side in [1, 2, 3, 17, 48] {
        let iterations = converge(&Matrix::poisson(side));
        assert!((1..=2 * usize::from(side)).contains(&iterations));
    }
}

#[test]
fn random_dominant_matrices_give_back_a_known_solution() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20 {
        let rows = random.usize(1..60);
        let mut entries = Vec::new();
        for i in 1..=rows {
            entries.push(format!("{i} {i} {rows}"));
            for j in 1..i {
                if random.bool() {
                    entries.push(format!("{i} {j} {}", random.f64() - 0.5));
                }
            }
        }
        random.shuffle(&mut entries);
        let (count, entries) = (entries.len(), entries.join("\n"));
        let text = format!("{SYMMETRIC}{rows} {rows} {count}\n{entries}");
        let matrix = parse_matrix_market(&text).unwrap();
        let known: Vec<f64> = (0..rows).map(|_| random.f64()).collect();
        let rhs: Vec<f64> = matrix.product(0..rows, &known).collect();
        let found = solve(&Parallel, &matrix, &rhs).unwrap().x;
        assert!(found.iter().zip(known).all(|(a, b)| (a - b).abs() < 1e-6));
    }
}

/// The counts are those of SciPy's `cg`. The order of summation moves them by a few percent.
#[test]
#[ignore = "needs PARALLEL_MATRICES: a folder with 1138_bus.mtx and bcsstk13.mtx from SuiteSparse"]
fn harwell_boeing_matrices_take_the_reference_iterations() {
    let folder = std::env::var_os("PARALLEL_MATRICES").expect("PARALLEL_MATRICES is set");
    for (file, reference) in [("1138_bus.mtx", 936), ("bcsstk13.mtx", 1357)] {
        let iterations = converge(&read_matrix_market(&Path::new(&folder).join(file)).unwrap());
        assert!(iterations.abs_diff(reference) < reference / 20, "{file}: {iterations}");
    }
}

#[test]
fn every_spelling_gives_the_same_matrix() {
    let clean = format!("{SYMMETRIC}2 2 3\n1 1 4\n2 1 -1\n2 2 3\n");
    let expected = parse_matrix_market(&clean).unwrap();
    assert_eq!(expected.row_sums(), [3.0, 2.0]);
    for text in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \n\n % note\n\t"),
        clean.replace(' ', " \t"),
        clean.replace("real", "integer"),
        clean.replace(" 4", " +.4E+01"),
        clean.to_uppercase(),
        format!("\n{}", clean.trim_end()),
        format!("{GENERAL}2 2 5\n2 2 3\n1 2 -1\n2 1 -1\n1 1 3\n1 1 1\n"),
        "%%MatrixMarket matrix array real symmetric\n2 2\n4\n-1\n3\n".to_owned(),
    ] {
        assert_eq!(parse_matrix_market(&text).expect(&text), expected);
    }
}

#[test]
fn a_missing_file_is_an_error() {
    let result = read_matrix_market(Path::new("no such file.mtx"));
    assert!(matches!(result, Err(Error::Io(_))));
}

#[test]
fn malformed_text_is_refused() {
    assert_refused("", "", "ends before the size");
    assert_refused(SYMMETRIC, "% only a comment\n", "ends before the size");
    assert_refused("", "1 1 1\n1 1 1\n", "line 1: expected `%%MatrixMarket");
    for field in ["complex", "pattern"] {
        assert_refused(&GENERAL.replace("real", field), "1 1 1\n1 1\n", "real|integer");
    }
    assert_refused(SYMMETRIC, "two by two\n", "line 2");
    for entry in ["1 1 x", "1 1.5", "1 1 1 1", "1 1 1,5"] {
        assert_refused(SYMMETRIC, &format!("1 1 1\n\n{entry}\n"), "line 4");
    }
    assert_refused(SYMMETRIC, "2 2 3\n1 1 1\n2 2 1\n", "3 entries required");
    assert_refused(SYMMETRIC, "1 1 1\n1 1 1\n1 1 1\n", "2 was provided");
    assert_refused(SYMMETRIC, "2 2 3\n1 1 2\n1 2 1\n2 2 2\n", "lower triangle");
}

#[test]
fn an_index_out_of_range_is_refused() {
    for entry in ["0 1", "3 1", "1 3", "-1 1", "99999999999999999999999 1"] {
        let rest = format!("2 2 2\n1 1 1\n{entry} 1\n");
        assert_refused(GENERAL, &rest, "line 4: expected a row from 1 to 2");
    }
}

#[test]
fn absurd_sizes_are_refused_without_allocating_for_them() {
    let rest = |sizes| format!("{sizes}\n1 1 1\n");
    assert_refused(GENERAL, &rest("4000000000 4000000000 1"), "cannot fill");
    assert_refused(GENERAL, &rest("1 1 4000000000"), "entries required");
    assert_refused(GENERAL, &rest("99999999999999999999999 1 1"), "below 2^32");
    let dense = "%%MatrixMarket matrix array real symmetric\n";
    assert_refused(dense, "4294967295 4294967295\n1\n", "entries required");
}

#[test]
fn the_wrong_shape_is_refused() {
    assert_refused(GENERAL, "2 3 2\n1 1 1\n2 2 1\n", "not square");
    assert_refused(SYMMETRIC, "3 2 2\n1 1 1\n2 2 1\n", "square");
    assert_refused(GENERAL, "0 0 0\n", "empty");
    assert_refused(GENERAL, "2 2 3\n1 1 2\n2 1 1\n2 2 2\n", "not symmetric: entry (2, 1)");
}

#[test]
fn numbers_that_floats_cannot_carry_are_refused() {
    for value in ["NaN", "nan", "-inf", "1e999"] {
        assert_refused(GENERAL, &format!("1 1 1\n1 1 {value}\n"), "finite number");
    }
    assert_refused(GENERAL, "1 1 2\n1 1 1e308\n1 1 1e308\n", "(1, 1) is not a finite");
    for value in ["1e200", "1e-200"] {
        assert_refused(GENERAL, &format!("1 1 1\n1 1 {value}\n"), "scale the matrix");
    }
}

#[test]
fn matrices_that_are_not_positive_definite_are_refused() {
    assert_refused(SYMMETRIC, "2 2 2\n1 1 1\n2 2 -1\n", "diagonal entry (2, 2)");
    assert_refused(SYMMETRIC, "2 2 2\n1 1 1\n2 1 1\n", "diagonal entry (2, 2)");
    // `A·1` is an eigenvector of the first, and zero for the second.
    for off_diagonal in [2, -1, -3] {
        let rest = format!("2 2 3\n1 1 1\n2 1 {off_diagonal}\n2 2 1\n");
        assert_refused(SYMMETRIC, &rest, "singular");
    }
}
