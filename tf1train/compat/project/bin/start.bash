# Bash reads this before each script under `tf1train run`. It keeps the script's Pythons ours.

if [ -f "${TF1TRAIN_BASH_ENV-}" ]; then . "$TF1TRAIN_BASH_ENV"; fi

_tf1train_bin=${BASH_SOURCE[0]%/*}

for _tf1train_name in "$_tf1train_bin"/python*; do
    _tf1train_name=${_tf1train_name##*/}
    eval "/usr/bin/$_tf1train_name() { \"\$_tf1train_bin/$_tf1train_name\" \"\$@\"; }"
    eval "/usr/local/bin/$_tf1train_name() { /usr/bin/$_tf1train_name \"\$@\"; }"
done
unset _tf1train_name

conda() {
    case ${1-} in
        activate) . "$_tf1train_bin/activate" ;;
        # Its hook would replace this function.
        deactivate | shell.*) ;;
        *) command conda "$@" ;;
    esac
}

# A file that the script sources, such as venv/bin/activate, may put another Python first.
trap '[[ $PATH == "$_tf1train_bin":* ]] || PATH=$_tf1train_bin:$PATH' RETURN

# Build scripts name a compiler by its path, or put their toolkit first on PATH.
if [ -x "${TF1TRAIN_COMPILERS-}/g++" ]; then
    /usr/bin/g++() { TF1TRAIN_CALLED_AS=/usr/bin/g++ "$TF1TRAIN_COMPILERS/g++" "$@"; }
fi
if [ -x "${TF1TRAIN_COMPILERS-}/nvcc" ]; then
    for _tf1train_name in nvcc /usr/local/cuda{,-7.{0,5},-8.0,-9.{0..2},-10.{0..2},-11.{0..8}}/bin/nvcc; do
        eval "$_tf1train_name() { TF1TRAIN_CALLED_AS=$_tf1train_name \"\$TF1TRAIN_COMPILERS/nvcc\" \"\$@\"; }"
    done
    unset _tf1train_name
fi
