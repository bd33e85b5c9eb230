# Bash completion for the opscope programs. Commands and options are read from --help.

# The words that an option takes. Those of --format and --activations are only the usual ones.
_opscope_words() {
    case $1 in
    --activations) echo auto float int16 bf16 int8 int8-b256 int8-row fp8 fp8-e5m2 mx-e4m3 ;;
    --arch)
        echo native avx512-bf16 avx512 avx-vnni avx2 portable neon-i8mm neon \
            sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a \
            sm_100 sm_120 core subgroup dot matrix matrix_int8
        ;;
    --dtype) echo f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 ;;
    --effort) echo quick normal exhaustive ;;
    --error-tolerance | --speed-tolerance) echo off ;;
    --format)
        echo auto int2 int3 int4 int4-g32 int4-g128z int6 int8 ternary lut4 lut4-row lut4-g64 \
            sparse24 sparse24-int8 lowrank fp8-e4m3 fp8-e5m2 mx-e2m1 f16 bf16 f32 \
            q4_0 q5_0 q8_0 mxfp4 q4_1 q5_1 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs
        ;;
    --gptq-format) echo gptq gptq_v2 ;;
    --io-type) echo f32 f16 bf16 ;;
    --require-verified) echo device any none ;;
    --synth)
        echo gaussian lowrank quantized sparse90 sparse24 palette ternary grouped fp8 mxfp4 outliers
        ;;
    --target) echo cpu cuda vulkan ;;
    esac
}

# Completes the value $3 of the option $1, which --help calls $2.
_opscope_value() {
    local earlier=
    [[ $2 == LIST && $3 == *,* ]] && earlier=${3%,*},
    case $2 in
    DIR) compopt -o dirnames ;;
    PATH | FILE | REPORT | IN | *.npy) compopt -o default ;;
    *) mapfile -t COMPREPLY < <(compgen -P "$earlier" -W "$(_opscope_words "$1")" -- "${3#"$earlier"}") ;;
    esac
}

_opscope() {
    local program=${1/#\~\//$HOME/} word=$2 previous=$3 help commands
    help=$("$program" --help 2>/dev/null) || return
    commands=$(sed -n '/^Commands:$/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    if [[ $commands && $COMP_CWORD == 1 && $word != -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
        return
    elif [[ $commands && $COMP_CWORD != 1 ]]; then
        help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null) || return
    fi

    # Bash makes three words of --option=value.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    local line options=() pattern='^  ((-.), )?(--[a-z-]+) ?([^ ]*)'
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        local letter=${BASH_REMATCH[2]} option=${BASH_REMATCH[3]} value=${BASH_REMATCH[4]}
        if [[ $value && ($previous == "$option" || $previous == "$letter") ]]; then
            _opscope_value "$option" "$value" "$word"
            return
        fi
        options+=("$option")
    done <<<"$help"

    if [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${options[*]}" -- "$word")
    else
        compopt -o default
    fi
}

complete -F _opscope opscope-cache opscope-gen opscope-probe opscope-run
